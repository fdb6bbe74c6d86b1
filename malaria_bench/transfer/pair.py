"""Transfers boxes between two photo files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Field, Objects
from malaria_bench.formats.photos import read_photo
from malaria_bench.transfer.annotations import format_of, read_boxes, tidy, write_boxes
from malaria_bench.transfer.boxes import coverage, move_objects
from malaria_bench.transfer.keypoints import Method
from malaria_bench.transfer.pictures import check_picture_name, save_side_by_side, with_boxes
from malaria_bench.transfer.registration import NoMap, Searchable, register_views


def _check_output(out: Path, boxes: Path | None, classes: Sequence[str]) -> None:
    if not boxes:
        raise InputError(out, "would have no boxes to hold", "Pass the source's annotation file as --boxes.")
    if out.resolve() == boxes.resolve():
        raise InputError(out, "holds the source's boxes", "Write to another file.")
    if (format_of(out), format_of(boxes)) == ("yolo", "voc") and not classes:
        raise InputError(out, "needs class numbers, and Pascal VOC has only names", "List them in order as --classes.")


def transfer_pair(
    source: Path,
    target: Path,
    *,
    boxes: Path | None = None,
    out: Path | None = None,
    classes: Sequence[str] = (),
    overlay: Path | None = None,
    method: Method = "sift",
) -> dict[str, Any] | NoMap:
    """Register the photos and move the source's boxes. Without a map nothing is written."""
    check_picture_name(overlay, (source, target))
    if out:
        _check_output(out, boxes, classes)
    photos = read_photo(source), read_photo(target)
    first, second = map(Searchable, photos)
    given, names = read_boxes(boxes, source, first.size, classes) if boxes else (Objects(), ())
    found = register_views(first, second, method)
    if isinstance(found, NoMap):
        return found

    objects = tidy(given, first.size)
    moved = move_objects(objects, found.matrix, second.size, found.locate)
    if out:
        width, height = second.size
        field = Field(
            image_id=1,
            file_name=target.name,
            width=width,
            height=height,
            sample_id=target.stem,
            objects=moved.objects,
            box_source="transferred",
        )
        write_boxes(out, field, names)
    if overlay:
        save_side_by_side(overlay, with_boxes(photos[0], objects, names), with_boxes(photos[1], moved.objects, names))

    def listed(some: Objects) -> list[dict[str, Any]]:
        return [
            {"class": names[k - 1], "bbox": box} for k, box in zip(some.categories, some.boxes.tolist(), strict=True)
        ]

    return found.describe(first.size) | {
        "coverage": coverage(found.matrix, first.size, second.size),
        "boxes": listed(moved.objects),
        "cut": listed(objects[moved.cut]),
        "lost": listed(objects[moved.lost]),
        "empty_boxes": len(given) - len(objects),
    }
