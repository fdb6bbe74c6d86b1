"""Made-up submissions and leaderboards."""

import contextlib
import csv
import io
from itertools import count, islice, product
from pathlib import Path

import numpy as np

import malaria_bench
from malaria_bench.core.detections import Detections
from malaria_bench.core.labels import Classes, Field, Objects
from malaria_bench.core.progress import track
from malaria_bench.formats.coco import format_coco
from malaria_bench.formats.submissions import write_submission
from malaria_bench.report.entries import read_entry
from malaria_bench.scoring.evaluate import open_truth
from malaria_bench.scoring.truth import Truth
from malaria_bench.synthetic.thick_coco import draw_thick_coco

FIELDS_PER_SAMPLE, PARASITES_PER_FIELD, FALSE_ALARMS_PER_FIELD = 12, 45, 218  # the first two as in Chittagong-2
DETECTIONS_PER_ENTRY, SIDE = 10_000, 256
SEEDS, BUDGETS, DRAWS = range(3), (100, 5, 25, 10, 50, 75), range(3)


def write_test_set(folder: Path, fields: int) -> str:
    """`truth.json`, and `predictions.json` and `.parquet`, most of whose rows are faint false alarms."""
    random = np.random.default_rng(0)

    def boxes(count: int) -> np.ndarray:
        return random.uniform((600, 100, 30), (3400, 2900, 60), (count, 3))[:, [0, 1, 2, 2]].round(2)

    samples = np.arange(fields) // FIELDS_PER_SAMPLE
    loads = random.lognormal(size=samples[-1] + 1)[samples]
    truth, parts = [], []
    for image_id, parasites in enumerate(random.poisson(PARASITES_PER_FIELD * loads / loads.mean()).tolist(), 1):
        objects = Objects(boxes(parasites), np.ones(parasites, np.int64), np.zeros(parasites, bool))
        names = {"file_name": f"{image_id}.jpg", "sample_id": f"p{samples[image_id - 1]}"}
        truth.append(Field(image_id=image_id, width=4032, height=3024, objects=objects, **names))
        seen = objects.boxes[: random.binomial(parasites, 0.93)]
        found = np.concatenate([random.normal(seen, 3.5).round(2), boxes(FALSE_ALARMS_PER_FIELD)])
        scores = np.concatenate([random.beta(5, 2, len(seen)), random.beta(1, 7, FALSE_ALARMS_PER_FIELD)]).round(8)
        parts.append((np.full(len(found), image_id), np.ones(len(found), np.int64), found, scores))
    detections = Detections(*map(np.concatenate, zip(*parts, strict=True)))
    for suffix in "json", "parquet":
        write_submission(folder / f"predictions.{suffix}", detections, truth, Classes(("parasite",)))
    (folder / "truth.json").write_bytes(format_coco(truth, ["parasite"]))
    return f"{fields:,} fields, {len(detections):,} detections"


def write_study(folder: Path, entries: int) -> None:
    """A label-efficiency study on the dataset `films`, as `leaderboards/`.

    For a script, the same is in `truth.json`, `raw/samples.csv`, a Parquet file for each run, and `runs.csv`.
    """
    draw_thick_coco(folder / "raw", samples=100, fields_per_sample=3, size=SIDE, seed=0)
    malaria_bench.build("films", folder / "raw", format="coco", root=folder)
    truth, random = open_truth("films", root=folder), np.random.default_rng(0)
    (folder / "truth.json").write_bytes(format_coco(truth.fields, truth.classes.names))
    runs = (
        {"method": f"method-{method}", "seed": seed, "budget": budget, "draw": draw}
        for method in count(1)
        for seed, budget, draw in product(SEEDS, BUDGETS, DRAWS)
    )
    common = {"leaderboard": folder / "leaderboards", "root": folder, "trained_on": "films", "supervision": "boxes"}
    lines = []
    for number, run in enumerate(track(list(islice(runs, entries)), "Entering")):
        file = folder / f"run-{number}.parquet"
        write_submission(file, _guesses(truth, random), truth.fields, truth.classes)
        with contextlib.redirect_stderr(io.StringIO()):
            entry = read_entry(malaria_bench.submit(file, "films", **common, **run))
        lines.append(run | {"file": file.name, "AP50": entry.scores.ap50})
    with (folder / "runs.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, lines[0])
        writer.writeheader()
        writer.writerows(lines)


def _guesses(truth: Truth, random: np.random.Generator) -> Detections:
    true, extra = truth.objects, DETECTIONS_PER_ENTRY - len(truth.objects)
    found = np.abs(random.normal(true.boxes, random.uniform(1, 3)))
    false = random.uniform((0, 0, 15, 15), (SIDE, SIDE, 25, 25), (extra, 4))
    return Detections(
        np.r_[truth.image_ids[true.rows], random.choice(truth.image_ids, extra)],
        np.r_[true.categories, np.ones(extra, np.int64)],
        np.r_[found, false].round(2),
        np.r_[random.beta(5, 2, len(true)), random.beta(1, 7, extra)].round(8),
    )
