"""Ibadan: sample folders with `slides_labels.csv`, and the boxed films under `FASTMAL_THICK_FILMS`. Either will do."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

import msgspec

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import WHITE_CELL
from malaria_bench.core.limits import are_coordinates
from malaria_bench.data.builder import Builder
from malaria_bench.sources.pairing import account_for_photos, by_key
from malaria_bench.sources.records import Box, Findings, RawField, Source, objects_from
from malaria_bench.sources.tree import RawFile, RawTree

_FILMS, _LABELS = "FASTMAL_THICK_FILMS", "slides_labels.csv"
_LAYOUT = f"<sample listed in {_LABELS}>/<field>.tiff or {_FILMS}/<film>/<field>.tiff"
_IN_FILM = f"{_FILMS}/(?:.+/)?(?!{_FILMS}/)[^/]+/[^/]+"  # a zip repeats the name of its one folder
_REPEAT = re.compile(r"[-_ ]?r\d+$", re.IGNORECASE)
# Each type of region: the classes that it is a box of, and whether as a crowd.
_TYPES: dict[str, tuple[tuple[str, ...], bool]] = {
    "PARASITE": (("parasite",), False),
    "WHITE_CELL": ((WHITE_CELL,), False),
    "PARASITE_CROWD": (("parasite",), True),
    "WHITE_CELL_CROWD": ((WHITE_CELL,), True),
    "IGNORE": (("parasite", WHITE_CELL), True),
    "BACKGROUND": ((), False),
}
_Key = tuple[str, str]  # a film, and a photo's name in lower case


class _Region(msgspec.Struct, frozen=True):
    type: str
    x: float
    y: float
    width: float
    height: float


class _Entry(msgspec.Struct):
    image_name: str
    roi: list[_Region]


class _FilmFile(msgspec.Struct):
    rois: list[_Entry]


def read(tree: RawTree, builder: Builder) -> Source:
    source = Source()
    findings, in_films = source.findings, set(tree.named(_IN_FILM))
    film_photos = [photo for photo in tree.photos if photo in in_films]
    other_photos = [photo for photo in tree.photos if photo not in in_films]
    tables = tree.named(re.escape(_LABELS))
    if other_photos and not tables and (not film_photos or tree.named(r"\d{6}-\d+[^/]*/[^/]+\.tiff?")):
        fix = f"Put it anywhere under --raw, or pass {_FILMS} as --raw to build the boxed films alone."
        raise InputError(tree, f"has photos, such as {other_photos[0].inner_path}, but no {_LABELS}", fix)

    labels = _read_labels(tables)
    named = [(name, photo) for photo in other_photos if (name := _name_in_sample(photo, labels))]
    account_for_photos(tree, film_photos + [photo for _, photo in named], _LAYOUT, findings)
    for name, photo in by_key(named, findings).items():
        sample = name.partition("/")[0]
        patient = _REPEAT.sub("", sample)
        source.fields.append(
            RawField(
                photo=photo, file_name=name, sample_id=sample, patient=patient, label=labels[sample], annotated=False
            )
        )
    for sample in sorted(labels.keys() - {field.sample_id for field in source.fields}):
        findings.add(f"Samples in {_LABELS} without a photo, left out", sample)

    source.fields += _film_fields(film_photos, tree.named(rf"{_IN_FILM}\.json"), builder, findings)
    if not named:
        source.notes.append(f"The sample folders are missing, with {_LABELS}: no sample has a diagnosis.")
    if not film_photos:
        source.notes.append(f"The boxed films ({_FILMS}) are missing: no field is annotated.")
    return source


def _name_in_sample(photo: RawFile, labels: dict[str, int]) -> str | None:
    """The photo's path from the nearest listed sample's folder down."""
    parts = photo.path.parts
    return next(("/".join(parts[at:]) for at in reversed(range(len(parts) - 1)) if parts[at] in labels), None)


def _read_labels(tables: list[RawFile]) -> dict[str, int]:
    labels: dict[str, int] = {}
    for table in tables:
        for number, line in enumerate(table.read_text().splitlines(), 1):
            cells = [cell for cell in (each.strip().strip('"').strip() for each in re.split("[,;\t|]", line)) if cell]
            is_row = len(cells) == 2 and re.fullmatch(r"[01](\.0+)?", cells[1])
            if not is_row and not (cells and cells[0][:6].isdigit()):
                continue  # sample ids start with a date, and titles and headers do not
            where = f"{table}, line {number}"
            if not is_row:
                raise InputError(where, f"is {line[:60]!r}, not `sample id,0` or `sample id,1`", "Correct it there.")
            if labels.setdefault(cells[0], int(cells[1][0])) != int(cells[1][0]):
                raise InputError(where, f"gives {cells[0]} a second, different diagnosis", "Keep only the right one.")
    if tables and not labels:
        raise InputError(tables[0], "has no row of `sample id,0` or `sample id,1`", "Download it again.")
    return labels


def _film_fields(
    photos: list[RawFile], files: list[RawFile], builder: Builder, findings: Findings
) -> Iterator[RawField]:
    photo_of = by_key((((photo.path.parent.name, photo.path.name.casefold()), photo) for photo in photos), findings)
    entries: dict[_Key, tuple[RawFile, list[_Region]]] = {}
    for file in files:
        for name, regions in _read_film(file, findings).items():
            first, kept = entries.setdefault((file.path.parent.name, name.casefold()), (file, regions))
            if set(kept) != set(regions):
                raise InputError(file, f"gives {name} other boxes than {first} does", "Remove one of the two.")
            if (file.path.parent.name, name.casefold()) not in photo_of:
                findings.add("Annotation entries without a photo, left out", f"{file.inner_path}: {name}")

    for key, photo in photo_of.items():
        rows = _rows(*entries[key], builder) if key in entries else []
        if key not in entries:
            findings.add("Photos of boxed films that no JSON file lists, kept as unannotated", photo)
        elif not rows:
            findings.add("Photos that a JSON file lists with no box, kept as empty fields", photo)
        name = f"{key[0]}/{photo.path.name}"
        yield RawField(
            photo=photo, file_name=name, sample_id=key[0], annotated=key in entries, objects=objects_from(rows)
        )


def _read_film(file: RawFile, findings: Findings) -> dict[str, list[_Region]]:
    fix = "Correct the file, or remove it to leave its film unannotated."
    film = file.read_json(_FilmFile, "a film's list of `rois`", fix)
    regions: dict[str, list[_Region]] = defaultdict(list)
    for entry in film.rois:
        name = PurePosixPath(entry.image_name.strip()).name
        if name in regions:
            findings.add("Photos listed twice in a JSON file, merged", f"{file.inner_path}: {name}")
        earlier = set(regions[name])
        regions[name] += [region for region in entry.roi if region not in earlier]
    return regions


def _rows(file: RawFile, regions: list[_Region], builder: Builder) -> list[tuple[Box, int, bool]]:
    rows = []
    for region in regions:
        kind, box = (
            region.type.strip().upper().removeprefix("FASTMAL:"),
            (region.x, region.y, region.width, region.height),
        )
        if kind not in _TYPES:
            raise InputError(file, f"has a region of the unknown type {region.type!r}", suggest(kind, _TYPES))
        if not are_coordinates(box):
            raise InputError(file, f"has a region at {box}", "Give it four finite numbers.")
        names, crowd = _TYPES[kind]
        rows += [(box, builder.classes.index(name) + 1, crowd) for name in names]
    return rows
