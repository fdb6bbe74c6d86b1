"""IML-Malaria: one JSON file that boxes every cell of every photo."""

import msgspec

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.limits import are_coordinates
from malaria_bench.data.builder import Builder
from malaria_bench.sources.records import Box, RawField, Source, ignore_region, objects_from
from malaria_bench.sources.tree import RawFile, RawTree

_HEALTHY, _UNSURE = "red blood cell", "difficult"


class _Box(msgspec.Struct):
    x: float
    y: float
    w: float
    h: float


class _Cell(msgspec.Struct):
    type: str
    bbox: _Box


class _Entry(msgspec.Struct):
    image_name: str
    objects: list[_Cell]


def read(tree: RawTree, builder: Builder) -> Source:
    annotations = tree.first(r"annotations\.json")
    if annotations is None:
        raise InputError(tree, "holds no annotations.json", "Pass the whole download as --raw, or add --download.")
    entries = annotations.read_json(list[_Entry], "IML's annotation file", "Download it again.")
    photos = {photo.path.name.casefold(): photo for photo in tree.named(r"(IML_Malaria|images)/[^/]+\.jpe?g")}
    source = Source()
    for image_id, entry in enumerate(sorted(entries, key=lambda entry: entry.image_name), 1):
        photo = photos.pop(entry.image_name.casefold(), None)
        if photo is None:
            source.findings.add("Annotations without a photo, left out", entry.image_name)
            continue
        objects = objects_from(
            [row for cell in entry.objects for row in _rows(cell, builder.classes, entry, annotations)]
        )
        name = entry.image_name
        source.fields.append(
            RawField(photo=photo, file_name=name, sample_id="", image_id=image_id, annotated=True, objects=objects)
        )
    for photo in photos.values():
        source.findings.add("Photos without annotations, left out", photo)
    kinds = [cell.type for entry in entries for cell in entry.objects]
    source.notes.append(
        f"The {kinds.count(_HEALTHY):,} boxes of healthy red cells are left out, "
        f"and the {kinds.count(_UNSURE):,} {_UNSURE} cells are regions that every class ignores."
    )
    return source


def _rows(cell: _Cell, classes: tuple[str, ...], entry: _Entry, file: RawFile) -> list[tuple[Box, int, bool]]:
    box = (cell.bbox.x, cell.bbox.y, cell.bbox.w, cell.bbox.h)
    if cell.type == _HEALTHY:
        return []
    if not are_coordinates(box):
        raise InputError(file, f"gives {entry.image_name} a box that is not finite", "Download it again.")
    if cell.type == _UNSURE:
        return ignore_region(box, classes)
    if cell.type not in classes:
        raise InputError(
            file, f"gives {entry.image_name} a {cell.type!r}", suggest(cell.type, [*classes, _HEALTHY, _UNSURE])
        )
    return [(box, classes.index(cell.type) + 1, False)]
