"""Tiny datasets whose boxes are dark squares, so that a test can see whether a box sits on its object."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from malaria_bench.data.store import open_dataset

WIDTH, HEIGHT = 96, 64
BOXES = [[8, 10, 12, 10], [50, 6, 10, 14], [24, 30, 14, 12]]


def film(boxes=BOXES, seed=0, size=(WIDTH, HEIGHT)):
    pixels = np.random.default_rng(seed).integers(205, 235, (size[1], size[0], 3), np.uint8)
    for x, y, width, height in boxes:
        pixels[y : y + height, x : x + width] = (60, 20, 90)
    return pixels


def save(path, pixels, orientation=None, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, **options)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def coco(folder="raw", samples=10, fields=2, file="annotations.json", first=0):
    """Photos named like `p03_1.jpg`, each with two parasites and a white cell."""
    document = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 1, "name": "parasite"}, {"id": 2, "name": "wbc"}],
    }
    for number in range(first * fields, (first + samples) * fields):
        sample = f"p{number // fields:02d}"
        name = f"images/{sample}_{number % fields}.jpg"
        save(Path(folder, name), film(seed=number))
        document["images"].append(
            {"id": 100 + number, "file_name": name, "width": WIDTH, "height": HEIGHT, "sample_id": sample}
        )
        document["annotations"] += [
            {"image_id": 100 + number, "category_id": category, "bbox": list(box)}
            for box, category in zip(BOXES, (1, 1, 2), strict=True)
        ]
    write(Path(folder, file), json.dumps(document))
    return document


def rewrite(document, path="raw/annotations.json"):
    write(path, json.dumps(document))


def yolo_text(boxes=BOXES, size=(WIDTH, HEIGHT), classes=(0, 0, 1)):
    return "".join(
        f"{number} {(x + w / 2) / size[0]} {(y + h / 2) / size[1]} {w / size[0]} {h / size[1]}\n"
        for number, (x, y, w, h) in zip(classes, boxes, strict=False)
    )


def voc_text(boxes=BOXES, size=(WIDTH, HEIGHT), names=("parasite", "parasite", "wbc")):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name><bndbox>{corners.format(x, y, x + w, y + h)}</bndbox></object>"
        for name, (x, y, w, h) in zip(names, boxes, strict=False)
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def splits_of(name="own"):
    dataset = open_dataset(name)
    return {split: dataset.split(split).fields for split in dataset.split_names}


def fields_of(name="own"):
    return sorted((field for fields in splits_of(name).values() for field in fields), key=lambda field: field.file_name)


def fingerprints(name="own"):
    dataset = open_dataset(name)
    return {split: dataset.fingerprint(split) for split in dataset.split_names}


def contents(folder="malaria_bench/own"):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def stock(name="own", *arguments, **options):
    """What a user of stock `datasets` gets."""
    from datasets import load_dataset

    return load_dataset(f"malaria_bench/{name}", *arguments, cache_dir="cache", **options)


def sit_on_squares(pixels, boxes):
    pixels = np.asarray(pixels).astype(float)
    inside = [pixels[round(y) : round(y + h), round(x) : round(x + w)].mean() for x, y, w, h in boxes]
    return len(inside) > 0 and max(inside) < 90


def python(code, *arguments, **options):
    """A fresh process, for what cannot be seen from inside this one."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, env=environment, **options
    )
