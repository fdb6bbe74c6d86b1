"""A test set and predictions small enough to score by hand.

Four fields, each a patient, hold 2, 1, 1 and 0 parasites. `HALF` finds the first two and raises a false alarm on the
last field: AP50 is 51/101, count R² is 1 − 3/2, and one positive of three outscores the negative.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image

import malaria_bench
from malaria_bench.core.detections import Provenance, Sidecar, write_sidecar
from malaria_bench.data.store import open_dataset

TRUTH = [(1, [10, 10, 20, 20]), (1, [60, 40, 20, 20]), (2, [30, 50, 20, 20]), (3, [70, 20, 20, 20])]
PERFECT = [{"image_id": image, "category_id": 1, "bbox": box, "score": 0.9} for image, box in TRUTH]
HALF = [*PERFECT[:2], {"image_id": 4, "category_id": 1, "bbox": [40, 40, 20, 20], "score": 0.7}]
OUTSIDER = ["--method", "mine", "--trained-on", "films", "--supervision", "boxes"]


def build_films(root, name, seed=0, origin="synthetic"):
    raw, rng = Path(root) / f"raw-{name}", np.random.default_rng(seed)
    raw.mkdir(parents=True, exist_ok=True)
    for split, first in {"test": 0, "val": 10, "train": 20}.items():
        ids = range(first + 1, first + 5)
        for image in ids:
            Image.fromarray(rng.integers(150, 255, (96, 128, 3), np.uint8)).save(raw / f"f{image}.png")
        coco = {
            "info": {"origin": origin},
            "images": [
                {"id": each, "file_name": f"f{each}.png", "width": 128, "height": 96, "sample_id": f"p{each}"}
                for each in ids
            ],
            "categories": [{"id": 1, "name": "parasite"}],
            "annotations": [
                {"id": number, "image_id": first + image, "category_id": 1, "bbox": box}
                for number, (image, box) in enumerate(TRUTH)
            ],
        }
        (raw / f"{split}.json").write_text(json.dumps(coco))
    labels = [f"p{first + image},{int(image < 4)}" for first in (0, 10, 20) for image in range(1, 5)]
    (raw / "samples.csv").write_text("\n".join(["sample_id,label", *labels]))
    malaria_bench.build(name, raw, root=root, format="coco")


def predictions(rows=HALF, name="predictions.json"):
    Path(name).write_text(json.dumps(rows))
    return Path(name)


def own_run(rows=HALF, name="run.json", *, threshold=0.8, trained_on="train", **run):
    """Predictions with the record that `predict` writes beside them."""
    used = {split: open_dataset("films").split(split).used for split in ("train", "validation", "test")}
    run = {"method": "vanilla", "supervision": ("boxes",), "seed": 0, "settings": {"max_time": 180}} | run
    sidecar = Sidecar(
        threshold=threshold,
        threshold_fitted_on=(used["validation"],),
        predicted_on=used["test"],
        provenance=Provenance(trained_on=(used[trained_on],), **run),
    )
    write_sidecar(Path(name), sidecar)
    return predictions(rows, name)


def record(folder):
    return json.loads((Path(folder) / "entry.json").read_text("utf-8"))


def snapshot(folder="leaderboards"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"}
