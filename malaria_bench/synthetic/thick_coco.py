"""Drawn thick films, laid out as a user's own COCO data."""

from pathlib import Path

import numpy as np
from PIL import Image

from malaria_bench.core.files import PathLike, write_json
from malaria_bench.core.progress import track
from malaria_bench.synthetic.thick import THICK_CLASSES, Patient, draw_thick

_PARASITEMIA_PER_PARASITE = 8000 / 3  # the usual 8,000 white cells per µL, and the three that a field holds


def draw_thick_coco(
    folder: PathLike, *, samples: int = 20, fields_per_sample: int = 4, size: int = 512, seed: int = 0
) -> Path:
    """Write `images/`, `annotations.json` and `samples.csv`. Every third sample is negative; all fields are boxed."""
    folder, rng = Path(folder), np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    table = ["sample_id,label,parasitemia"]
    for sample in track(range(samples), "Drawing films"):
        sample_id, infected = f"patient{sample:03}", sample % 3 != 2
        patient = Patient.random(rng, infected=infected)
        table.append(f"{sample_id},{int(infected)},{patient.parasites * _PARASITEMIA_PER_PARASITE:.0f}")
        for field in range(fields_per_sample):
            film = draw_thick(rng, patient, (size, size))
            image_id, name = len(images) + 1, f"{sample_id}_{field:02}.jpg"
            Image.fromarray(film.pixels).save(folder / "images" / name, quality=90)
            images.append({"id": image_id, "file_name": name, "width": size, "height": size, "sample_id": sample_id})
            for box, category in zip(film.objects.boxes.tolist(), film.objects.categories.tolist(), strict=True):
                place = {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, "category_id": category, **place})
    categories = [{"id": category, "name": name} for category, name in enumerate(THICK_CLASSES, 1)]
    content = {"info": {"origin": "synthetic"}, "images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "annotations.json", content)
    (folder / "samples.csv").write_text("\n".join(table) + "\n", encoding="utf-8")
    return folder
