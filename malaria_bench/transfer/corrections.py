"""The corrections file: what a person decided about transferred boxes."""

from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_stored, write_bytes
from malaria_bench.core.labels import categories_of
from malaria_bench.core.limits import are_coordinates, check_box_count
from malaria_bench.core.progress import note

CORRECTIONS_FILE = "corrections.json"
CORRECTIONS_VERSION = 1
Decision = Literal["accept", "reject", "correct"]


class NamedBox(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str = msgspec.field(name="class")
    bbox: tuple[float, float, float, float]


class Correction(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    region: str
    view: str
    decision: Decision
    boxes: list[NamedBox] | None = None
    note: str = ""


class Corrections(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format_version: int = CORRECTIONS_VERSION
    fields: list[Correction] = []


def _check(correction: Correction, classes: Sequence[str], where: str) -> None:
    if (correction.decision == "correct") != (correction.boxes is not None):
        fix = 'Give "boxes" with the decision "correct" and only then; [] means that the field holds none.'
        raise InputError(where, f"has the decision {correction.decision!r} with the wrong keys", fix)
    check_box_count(where, len(correction.boxes or ()))
    if not all(are_coordinates(box.bbox) for box in correction.boxes or ()):
        raise InputError(where, "has a box far outside any photo", "Write it as x, y, width, height.")
    categories_of([box.name for box in correction.boxes or ()], classes, where)
    if any(min(box.bbox[2:]) <= 0 for box in correction.boxes or ()):
        raise InputError(where, "has a box with no area", "Write it as x, y, width, height.")


def _read(
    path: Path, derived: Collection[tuple[str, str]], classes: Sequence[str]
) -> dict[tuple[str, str], Correction]:
    found: dict[tuple[str, str], Correction] = {}
    for number, correction in enumerate(read_stored(path, Corrections, CORRECTIONS_VERSION).fields, 1):
        key, where = (correction.region, correction.view.lower()), f"{path}, field {number}"
        if key not in derived:
            fix = "Spell both as the review page does, or remove the entry. The labelled view is corrected in its XML."
            raise InputError(where, f"names no transferred field ({correction.region}, {correction.view})", fix)
        if key in found:
            raise InputError(where, "decides on a field for the second time", "Keep one decision.")
        _check(correction, classes, where)
        found[key] = msgspec.structs.replace(correction, view=key[1])
    return found


def carry_corrections(
    given: Path | None, earlier: Path, work: Path, derived: Collection[tuple[str, str]], classes: Sequence[str]
) -> dict[tuple[str, str], Correction]:
    """The decisions by region and view: the given file's, else those kept in `earlier`. A copy goes in `work`."""
    kept = earlier / CORRECTIONS_FILE
    if given is None:
        return _read(kept, derived, classes) if kept.exists() else {}
    decisions, content = _read(given, derived, classes), given.read_bytes()
    write_bytes(work / CORRECTIONS_FILE, content)
    if kept.exists() and kept.read_bytes() != content:
        backups = (earlier / f"corrections.replaced-{number}.json" for number in count(1))
        backup = next(path for path in backups if not path.exists())
        write_bytes(work / backup.name, kept.read_bytes())
        note(f"{given} replaces the earlier corrections, which are kept as {backup}.")
    return decisions
