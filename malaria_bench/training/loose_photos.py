"""Boxes, counts and overlays for photos that belong to no dataset."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from malaria_bench.core.detections import Sidecar
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.labels import Classes, Field
from malaria_bench.core.progress import note, track
from malaria_bench.formats.escaping import plain
from malaria_bench.formats.names import export_stems
from malaria_bench.formats.overlay import category_colours, draw_boxes
from malaria_bench.formats.photos import PHOTO_SUFFIXES, encode, photo_size, read_photo
from malaria_bench.formats.tables import format_table
from malaria_bench.sources.tree import walk
from malaria_bench.training.finder import Boxes
from malaria_bench.training.prediction_files import write_predictions
from malaria_bench.training.processes import on_leader, shared_out
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.sizing import Photo, ScaledFinder
from malaria_bench.training.split_prediction import gather

_OVERLAYS = ".overlays"
_UNREAD_SUFFIXES = (".avif", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl")


def counts_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.counts.csv")


def overlays_path(out: Path) -> Path:
    return out.with_name(out.name + _OVERLAYS)


def find_photos(given: Sequence[PathLike], out: Path) -> list[Path]:
    """The files named, and the photos at any depth in the folders named, each once."""
    paths: dict[Path, Path] = {}
    for each in map(Path, given):
        paths |= {path.resolve(): path for path in (_photos_in(each) if each.is_dir() else [each])}
    if any(path.parent == overlays_path(out).resolve() for path in paths):
        raise InputError(overlays_path(out), "holds photos that were given as input", "Choose another --out.")
    return list(paths.values())


def _photos_in(folder: Path) -> list[Path]:
    files = sorted(path for path in walk(folder) if not path.relative_to(folder).parent.name.endswith(_OVERLAYS))
    photos = [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES]
    known = f"Photos end in {', '.join(PHOTO_SUFFIXES)}."
    if not photos:
        raise InputError(folder, "holds no photos", known)
    if others := [path for path in files if path.suffix.lower() in _UNREAD_SUFFIXES]:
        note(plain(f"Pictures that cannot be read are left out: {len(others):,}, such as {others[0]}. {known}"))
    return photos


def predict_loose(
    finder: ScaledFinder, paths: Sequence[Path], out: Path, sidecar: Sidecar, object_size: float | None
) -> None:
    sizes = shared_out(paths, lambda own: [photo_size(path) for path in track(own, "Reading photos")])
    photos = [Photo(*size, partial(read_photo, path)) for path, size in zip(paths, sizes, strict=True)]
    fields = [
        Field(image_id=number, file_name=path.as_posix(), width=photo.width, height=photo.height, sample_id="")
        for number, (path, photo) in enumerate(zip(paths, photos, strict=True), 1)
    ]
    _write(out, paths, fields, finder.find_all(photos, object_size), finder.classes, sidecar)


@on_leader
def _write(
    out: Path, paths: Sequence[Path], fields: list[Field], found: list[Boxes], classes: Classes, sidecar: Sidecar
) -> None:
    detections = gather(found, [field.image_id for field in fields], classes, classes)
    write_predictions(out, detections, fields, classes, sidecar, by_name=True)
    counted = [boxes[boxes.scores >= sidecar.threshold] for boxes in found]
    rows = [[field.file_name, *_counts(boxes, classes)] for field, boxes in zip(fields, counted, strict=True)]
    write_bytes(counts_path(out), format_table(["file_name", "all parasites", *classes.names], rows))
    for stale in overlays_path(out).glob("*.jpg"):
        stale.unlink()
    stems = export_stems([field.file_name for field in fields])
    overlays = in_order(lambda each: _overlay(*each, classes), zip(paths, counted, strict=True), decoders(fields))
    for stem in track(stems, "Drawing overlays"):
        write_bytes(overlays_path(out) / f"{stem}.jpg", next(overlays))


def _counts(boxes: Boxes, classes: Classes) -> list[int]:
    by_category = np.bincount(boxes.categories, minlength=len(classes.names) + 1)
    return [int(by_category[classes.parasites].sum()), *by_category[1:].tolist()]


def _overlay(path: Path, found: Boxes, classes: Classes) -> bytes:
    named = len(classes.parasites) > 1  # one parasite class needs no caption, which would hide a dense field
    labels = [classes.names[category - 1] * named for category in found.categories]
    return encode(draw_boxes(read_photo(path), found.boxes, category_colours(found.categories), labels), ".jpg")
