"""COCO results JSON, and JSON Lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import check_rows, read_bounded
from malaria_bench.formats.submissions.rows import (
    COLUMNS,
    BoxRows,
    KeyColumns,
    Keys,
    SampleRows,
    assemble,
    needed_roles,
    no_rows,
)
from malaria_bench.formats.tables import find_columns

_KEY_ROLES = ("file_name", "image_id", "class", "sample_id")
_TYPES = dict.fromkeys(_KEY_ROLES, int | str) | {"bbox": tuple[float, float, float, float]}
_FIRST_ROW_BYTES = 2**22
_START = re.compile(rb"\s*(\[?)\s*")
_NOT_FINITE = re.compile(rb"(?:NaN|-?Infinity)(?=\s*[,\]}])")
_FIX = 'Give a list of rows like {"image_id": 1, "category_id": 1, "bbox": [x, y, width, height], "score": 0.9}.'


@dataclass(frozen=True)
class _Source:
    rows: list[Any]
    place: Callable[[int], str]

    def _column(self, role: str) -> Iterator[Any]:
        return map(attrgetter(f"{role}_"), self.rows)

    def keys(self, role: str) -> Keys:
        return Keys.of(list(self._column(role)))

    def numbers(self, role: str) -> Floats:
        return np.fromiter(self._column(role), np.float64, len(self.rows))

    def boxes(self) -> Floats:
        return np.fromiter(chain.from_iterable(self._column("bbox")), np.float64, 4 * len(self.rows)).reshape(-1, 4)


def read_json_rows(path: Path) -> BoxRows | SampleRows:
    """A list of rows, a row on each line, or one object that maps samples to scores."""
    content = read_bounded(path).removeprefix(codecs.BOM_UTF8)
    try:
        return _read(path, content)
    except RecursionError as error:
        raise InputError(path, "is nested too deeply", _FIX) from error
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(path, f"is not valid UTF-8 JSON ({error})", _FIX) from error


def _read(path: Path, content: bytes) -> BoxRows | SampleRows:
    start = _START.match(content)
    assert start
    is_list, head = bool(start[1]), content[start.end() : start.end() + _FIRST_ROW_BYTES].decode(errors="replace")
    if head.rstrip() == ("]" if is_list else ""):
        if not is_list and ".jsonl" not in path.name.lower():
            raise InputError(path, "is empty", "A submission with no detections is `[]`.")
        return no_rows()
    first = json.JSONDecoder().raw_decode(head)[0]
    if not isinstance(first, dict):
        raise InputError(path, "is not a list of objects", _FIX)
    names = list(first)
    places = find_columns(names, COLUMNS)
    if not is_list and not places:
        return _read_sample_scores(path, content)

    if not is_list and all(isinstance(column, dict) for column in first.values()):
        raise InputError(path, "holds columns, not rows", 'From pandas, write it with to_json(orient="records").')

    def place(row: int) -> str:
        return f"{path}, row {row + 1}" if is_list else f"{path}, line {next(islice(_lines(content), row, None))[0]}"

    # The first row's keys give the type that every row is decoded to, which is several times faster than dicts.
    roles = {role: names[places[role]] for role in needed_roles(places, place(0))}
    shape = msgspec.defstruct(
        "Row",
        [(f"{role}_", _TYPES.get(role, float)) for role in roles],
        rename={f"{role}_": name for role, name in roles.items()},
        gc=False,
    )
    rows = _decode(content, shape, is_list, place)
    check_rows(path, len(rows))
    where = (lambda row: f"{path}, row {row + 1}") if is_list else place  # lets go of a list's bytes
    return assemble(_Source(rows, where), roles)


def _decode(content: bytes, shape: Any, is_list: bool, place: Callable[[int], str]) -> list[Any]:
    try:
        if is_list:
            return msgspec.json.decode(content, type=list[shape], strict=False)
        return msgspec.json.Decoder(shape, strict=False).decode_lines(content)
    except msgspec.DecodeError as error:
        # Python writes NaN and Infinity, which are not JSON. As text they decode, and are refused with their row.
        if (quoted := _NOT_FINITE.sub(rb'"\g<0>"', content)) != content:
            return _decode(quoted, shape, is_list, place)
        if found := re.search(r" - at `\$\[(\d+)\]\.?(.*)`", str(error)):
            cause = f"{found[2]}: " * bool(found[2]) + str(error)[: found.start()]
            raise InputError(place(int(found[1])), cause, _FIX) from error
        raise


def _lines(content: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(content.splitlines(), 1) if line.strip())


def _read_sample_scores(path: Path, content: bytes) -> SampleRows:
    try:
        scores = msgspec.json.decode(content, type=dict[str, float], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(path, "is an object, but neither a detection nor scores by sample", _FIX) from error
    samples = list(scores)
    return SampleRows(Keys.of(samples), np.array(list(scores.values())), lambda row: f"{path}, {samples[row]!r}")


def format_json_rows(detections: Detections, keys: KeyColumns, *, lines: bool) -> bytes:
    shape = msgspec.defstruct("Row", [*keys, "bbox", "score"], gc=False)
    rows = list(map(shape, *keys.values(), detections.boxes.tolist(), detections.scores.tolist()))
    return msgspec.json.Encoder().encode_lines(rows) if lines else msgspec.json.encode(rows) + b"\n"
