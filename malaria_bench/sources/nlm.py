"""The US National Library of Medicine's thick films: a folder per patient, and a text file per photo.

A text file starts with `count,width,height`. Each row is `id,label,comment,shape,n,x1,y1,…,xn,yn`, in stored pixels.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import WHITE_CELL
from malaria_bench.core.limits import are_coordinates
from malaria_bench.data.builder import Builder
from malaria_bench.sources.pairing import pair
from malaria_bench.sources.records import Box, Findings, RawField, objects_from
from malaria_bench.sources.tree import RawFile, RawTree

PARASITE = "parasite"
PHOTO = "jpe?g|tiff?"
_CLASSES = {"parasite": PARASITE, "parasitized": PARASITE, "white_blood_cell": WHITE_CELL}
_POINT_SIDES = {PARASITE: 80.0, WHITE_CELL: 100.0}  # a point has no size of its own
_HEADER = re.compile(r"(\d{1,9}),(\d{1,9}),(\d{1,9})", re.ASCII)
_SHAPE = re.compile(r",(circle|point|polygon),(\d{1,9}),([^a-df-z]*)$", re.IGNORECASE | re.ASCII)
_FIX = "Correct the file, or remove it to leave its photo unannotated."


def patient_code(folder: str) -> str:
    """`TF26_15_33` -> `15_33`. One patient can appear under two TF numbers."""
    return folder.partition("_")[2].upper()


def patient_files(tree: RawTree, folder: str, suffix: str) -> list[tuple[str, RawFile]]:
    """The files in folders that match the pattern `folder`, whose one group is the patient."""
    return [(found[1], file) for file, found in tree.match(rf"{folder}/[^/]+\.(?:{suffix})")]


def read_fields(
    photos: list[tuple[str, RawFile]],
    texts: list[tuple[str, RawFile]],
    label: int,
    builder: Builder,
    findings: Findings,
) -> Iterator[RawField]:
    """Photos and text files come with their patient's folder name. A negative patient's fields are unannotated."""
    patients = {photo: patient for patient, photo in photos}
    keyed = [[((patient.casefold(), _stamp(file)), file) for patient, file in files] for files in (photos, texts)]
    for _, photo, text in pair(keyed[0], keyed[1], findings):
        patient = patients[photo]
        field = RawField(
            photo=photo, file_name=f"{patient}/{photo.path.name}", sample_id=patient, label=label, annotated=False
        )
        if text is None:
            yield field
            continue
        if text.path.stem.casefold() != photo.path.stem.casefold():
            findings.add("Annotation files matched to their photo with separators ignored", text)
        size, marks = _read_marks(text, findings)
        if label == 0 and any(name == PARASITE for name, _ in marks):
            raise InputError(text, "marks a parasite in an uninfected patient", _FIX)
        objects = objects_from([(box, builder.classes.index(name) + 1, False) for name, box in marks])
        yield replace(field, objects=objects, annotated=label == 1, declared_size=size)


def _stamp(file: RawFile) -> str:
    return re.sub(r"[\W_]", "", file.path.stem).casefold()


def _read_marks(file: RawFile, findings: Findings) -> tuple[tuple[int, int], list[tuple[str, Box]]]:
    tidied = (",".join(map(str.strip, line.split(","))).rstrip(",") for line in file.read_text().splitlines())
    lines = [(number, line) for number, line in enumerate(tidied, 1) if line]
    header = _HEADER.fullmatch(lines[0][1]) if lines else None
    if header is None:
        raise InputError(file, "does not start with `count,width,height`", _FIX)
    count, width, height = map(int, header.groups())
    if count != len(lines) - 1:
        findings.add("Annotation files whose header miscounts their rows, read by the rows", file)

    marks = []
    for number, line in lines[1:]:
        name, shape, numbers = _parse_row(line, f"{file}, line {number}")
        if name == PARASITE and shape != "circle":
            findings.add(
                f"Parasites marked by a {shape} instead of a circle, boxed", f"{file.inner_path}, line {number}"
            )
        marks.append((name, _box(shape, numbers[::2], numbers[1::2], _POINT_SIDES[name])))
    return (width, height), marks


def _parse_row(line: str, where: str) -> tuple[str, str, list[float]]:
    """The class, the shape and its coordinates. The comment between them is free text."""
    found = _SHAPE.search(line)
    if found is None or line[: found.start()].count(",") < 2:
        raise InputError(where, "is not `id,label,comment,Circle|Point|Polygon,n,x1,y1,…`", _FIX)
    label, shape, points = line.split(",")[1].casefold(), found[1].lower(), int(found[2])
    if label not in _CLASSES:
        raise InputError(where, f"has the unknown label {label!r}", suggest(label, _CLASSES))
    try:
        numbers = [float(cell) for cell in found[3].split(",")]
    except ValueError as error:
        raise InputError(where, f"has a coordinate that is not a number ({error})", _FIX) from error
    right_count = {"point": points == 1, "circle": points == 2, "polygon": points >= 3}[shape]
    if not right_count or len(numbers) != 2 * points or not are_coordinates(numbers):
        raise InputError(where, f"has {len(numbers)} coordinates for a {shape} of {points} points", _FIX)
    return _CLASSES[label], shape, numbers


def _box(shape: str, xs: list[float], ys: list[float], point_side: float) -> Box:
    if shape == "polygon":
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    # A circle's two points are its centre and a point on its rim.
    radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0]) if shape == "circle" else point_side / 2
    return xs[0] - radius, ys[0] - radius, 2 * radius, 2 * radius
