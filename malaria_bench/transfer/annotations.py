"""One photo's boxes in a COCO (.json), Pascal VOC (.xml) or YOLO (.txt) file."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from malaria_bench.core.boxes import centres, clip, from_centres
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_text, write_bytes
from malaria_bench.core.labels import Field, Objects, categories_of
from malaria_bench.core.limits import MAX_BYTES, MAX_RECORD_BYTES, check_class_count, read_bounded
from malaria_bench.formats.coco import format_coco, parse_coco
from malaria_bench.formats.voc import format_voc, parse_voc
from malaria_bench.formats.yolo import format_yolo_labels, parse_yolo_labels
from malaria_bench.transfer.geometry import Size

SUFFIXES = {"coco": ".json", "voc": ".xml", "yolo": ".txt"}


def format_of(path: Path) -> str:
    for name, suffix in SUFFIXES.items():
        if path.suffix.lower() == suffix:
            return name
    raise InputError(path, "is in no known annotation format", "Use .json (COCO), .xml (Pascal VOC) or .txt (YOLO).")


def place_of(view: str, split: str | None) -> Path:
    """Where M5's layout keeps a view's files, under Images or Annotations."""
    microscope, _, magnification = view.partition("-")
    return Path(microscope.upper(), "val" if split == "validation" else split or "", magnification)


def tidy(objects: Objects, size: Size) -> Objects:
    """With corners in order, clipped to the photo, and without boxes that have no area."""
    boxes = clip(from_centres(centres(objects.boxes), np.abs(objects.boxes[:, 2:])), *size)
    return Objects(boxes, objects.categories, objects.crowd)[boxes[:, 2:].min(axis=1) > 0]


def _check_size(path: Path, stated: tuple[int | None, int | None] | None, photo: Path, size: Size) -> None:
    if stated and all(stated) and stated != size:
        cause = f"describes a photo of {stated[0]}×{stated[1]} pixels, but {photo.name} shows {size[0]}×{size[1]}"
        raise InputError(path, cause, "Pass the photo that the boxes were drawn on, turned the same way.")


def _read_coco(path: Path, photo: Path, size: Size, classes: Sequence[str]) -> tuple[Objects, Sequence[str]]:
    coco = parse_coco(read_text(path, MAX_BYTES), path)
    listed = [PureWindowsPath(image.file_name) for image in coco.images]
    rows = [row for row, name in enumerate(listed) if name.stem.casefold() == photo.stem.casefold()]
    if len(rows) > 1:
        rows = [
            row
            for row in rows
            if PureWindowsPath(photo.resolve()).parts[-len(listed[row].parts) :] == listed[row].parts
        ]
    if len(rows) != 1 or not coco.images[rows[0]].annotated:
        fix = "Pass the file that holds the source photo's boxes, under the photo's name."
        raise InputError(path, f"does not list exactly one annotated image called {photo.name}", fix)
    _check_size(path, (coco.images[rows[0]].width, coco.images[rows[0]].height), photo, size)
    objects, names = coco.objects_by_image()[rows[0]], classes or coco.names
    categories = categories_of([coco.names[category - 1] for category in objects.categories], names, path)
    return Objects(objects.boxes, np.array(categories, np.int64), objects.crowd), names


def _read_voc(path: Path, photo: Path, size: Size, classes: Sequence[str]) -> tuple[Objects, Sequence[str]]:
    voc = parse_voc(read_bounded(path, MAX_RECORD_BYTES), path)
    _check_size(path, voc.size, photo, size)
    names = classes or sorted(set(voc.names))
    return Objects(voc.boxes, np.array(categories_of(voc.names, names, path), np.int64), voc.difficult), names


def _read_yolo(path: Path, _: Path, size: Size, classes: Sequence[str]) -> tuple[Objects, Sequence[str]]:
    shares = parse_yolo_labels(read_text(path), path)
    count = int(shares.categories.max(initial=0))
    if classes and count > len(classes):
        raise InputError(path, f"uses class {count - 1}, which --classes does not name", "Name every class, from 0.")
    objects = Objects(shares.boxes * np.tile(size, 2), shares.categories, shares.crowd)
    return objects, classes or [str(number) for number in range(count)]


def read_boxes(path: Path, photo: Path, size: Size, classes: Sequence[str] = ()) -> tuple[Objects, Sequence[str]]:
    """The photo's boxes and the class names, which are `classes` in that order if it is given."""
    reader = {"coco": _read_coco, "voc": _read_voc, "yolo": _read_yolo}[format_of(path)]
    objects, names = reader(path, photo, size, classes)
    check_class_count(path, len(names))
    return objects, names


def write_boxes(path: Path, field: Field, names: Sequence[str]) -> None:
    if format_of(path) == "yolo":
        write_bytes(path, format_yolo_labels(field))
    else:
        write_bytes(path, format_voc(field, names) if format_of(path) == "voc" else format_coco([field], names))
