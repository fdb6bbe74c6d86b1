"""Builds `iml-weak`: real IML pixels, regrouped into samples that have a diagnosis.

usage: python benchmarks/weak_set.py [--root DIR]

`iml` must be built. Each field is cut into quarters, which keep its split, and the four stages become `parasite`. A
positive sample is two quarters with parasites and two without; a negative one is four without. The samples are made
up, so a sample's score here says nothing about patients.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import malaria_bench
from malaria_bench.core.boxes import clip, sides
from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Field, Objects
from malaria_bench.core.progress import track
from malaria_bench.data.splits import in_hash_order
from malaria_bench.data.store import StoredSplit, open_dataset
from malaria_bench.formats.coco import format_coco
from malaria_bench.formats.photos import decode, encode
from malaria_bench.formats.tables import format_table

NAME = "iml-weak"
# A quarter that holds a share of a parasite between these is neither clearly positive nor clearly negative.
SLIVER, MOST = 0.15, 0.7
FILES = {"train": "train.json", "validation": "val.json", "test": "test.json"}


def quarters(split: StoredSplit, raw: Path) -> Iterator[Field]:
    for row, field in enumerate(track(split.fields, f"Cutting {split.used.split}")):
        pixels, width, height = decode(split.photo(row)), field.width // 2, field.height // 2
        # A cell marked difficult is a crowd of each stage. One is kept, and it plays no part in the diagnosis.
        cells = field.objects[~field.objects.crowd | (field.objects.categories == 1)]
        for corner, (top, left) in enumerate(product((0, height), (0, width))):
            boxes = clip(cells.boxes - [left, top, 0, 0], width, height)
            inside = (sides(boxes) / sides(cells.boxes)) ** 2
            if ((inside > SLIVER) & (inside < MOST) & ~cells.crowd).any():
                continue
            name = f"{Path(field.file_name).stem}-{corner}.jpg"
            write_bytes(
                raw / name, encode(np.ascontiguousarray(pixels[top : top + height, left : left + width]), ".jpg")
            )
            objects = Objects(boxes, np.ones(len(boxes), np.int64), cells.crowd)
            objects = objects[inside >= np.where(cells.crowd, SLIVER, MOST)]
            image_id = 4 * field.image_id + corner
            yield Field(image_id=image_id, file_name=name, width=width, height=height, sample_id="", objects=objects)


def has_parasite(field: Field) -> bool:
    return not field.objects.crowd.all()


def samples(fields: list[Field]) -> Iterator[list[Field]]:
    by_name = {field.file_name: field for field in fields}
    shuffled = [by_name[name] for name in in_hash_order(by_name, NAME)]
    full, empty = ([field for field in shuffled if has_parasite(field) == wanted] for wanted in (True, False))
    while len(full) >= 2 and len(empty) >= 2:
        yield [full.pop(), full.pop(), empty.pop(), empty.pop()]
    while len(empty) >= 4:
        yield [empty.pop() for _ in range(4)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--root", type=Path)
    root = parser.parse_args().root
    iml, diagnoses = open_dataset("iml", root), []
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder)
        for split, file in FILES.items():
            fields = []
            for number, sample in enumerate(samples(list(quarters(iml.split(split), raw)))):
                diagnoses.append([f"{split}-{number}", int(any(map(has_parasite, sample)))])
                fields += [replace(field, sample_id=f"{split}-{number}") for field in sample]
            write_bytes(raw / file, format_coco(fields, ["parasite"]))
        write_bytes(raw / "samples.csv", format_table(["sample_id", "label"], diagnoses))
        print(malaria_bench.build(NAME, raw, format="coco", root=root).summary)


if __name__ == "__main__":
    main()
