"""Works out which field a submission's ids and names mean."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from malaria_bench.core.boxes import Ints
from malaria_bench.formats.names import export_stems
from malaria_bench.formats.submissions.rows import Key, Keys
from malaria_bench.scoring.truth import Truth

UNKNOWN, AMBIGUOUS = -1, -2
_WHOLE_NUMBER = re.compile(r"(-?\d{1,30})(?:[.,]0*)?")
_ZERO_PADDED = re.compile(r"0\d+")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}$")


def as_id(key: Key) -> str:
    """One spelling for 7, "7" and "7.0"."""
    if isinstance(key, int):
        return str(key)
    text = str(key).strip()
    number = _WHOLE_NUMBER.fullmatch(text)
    return str(int(number[1])) if number else text


def folded(name: Key) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _parts(path: Key) -> tuple[str, ...]:
    return tuple(part for part in folded(path).replace("\\", "/").split("/") if part not in ("", ".")) or ("",)


def _without_extension(parts: tuple[str, ...]) -> tuple[str, ...]:
    return (*parts[:-1], _EXTENSION.sub("", parts[-1]))


class FieldIndex:
    """Finds a field's row by its id, its file name, any tail of its path, or its stem."""

    def __init__(self, truth: Truth) -> None:
        self._names = [field.file_name for field in truth.fields]
        self._ids = list(map(as_id, truth.image_keys or truth.image_ids.tolist()))
        self._by_id = {key: row for row, key in enumerate(self._ids)}

    def rows(self, keys: Keys) -> Ints:
        """A row, UNKNOWN or AMBIGUOUS for each of the distinct keys."""
        ids = [as_id(key) for key in keys.values]
        by_id = np.array([self._by_id.get(each, UNKNOWN) for each in ids], np.int64)
        padded = any(_ZERO_PADDED.fullmatch(str(key)) for key in keys.values)
        if (by_id >= 0).all() and not keys.are_names and not padded:
            return by_id
        by_name = self._rows_by_name(keys.values)
        if not padded and (by_name == UNKNOWN).any():  # spreadsheets and Ultralytics make the stem 007 a 7
            by_name = np.where(by_name == UNKNOWN, self._rows_by_numeric_stem(ids), by_name)
        # The numbers of one column are all ids or all stems: a mix would put boxes on the wrong photos.
        number = np.array([each.isdecimal() for each in ids], bool)
        names_first = keys.are_names or padded
        first, second = (by_name, by_id) if names_first else (by_id, by_name)
        use_second = (second[number] >= 0).all() and not (first[number] >= 0).all()
        return np.where(number, second if use_second else first, np.where(first == UNKNOWN, second, first))

    def ids_as_stems(self) -> Ints:
        """For each field, the row of the photo whose stem is that field's id."""
        return self._rows_by_numeric_stem(self._ids)

    def _rows_by_numeric_stem(self, numbers: list[str]) -> Ints:
        rows: dict[str, int] = {}
        for row, name in enumerate(self._names):
            if (stem := _without_extension(_parts(name))[-1]).isdecimal():
                rows[as_id(stem)] = UNKNOWN if as_id(stem) in rows else row
        return np.array([rows.get(number, UNKNOWN) for number in numbers], np.int64)

    def _rows_by_name(self, keys: list[Key]) -> Ints:
        found = [self._find(key) for key in keys]
        # `test/a.jpg` may stand for `images/a.jpg`, but `p2/001.jpg` is not `p1/001.jpg` if that is named too.
        claims = Counter(row for row, _ in found)
        return np.array([row if exact or claims[row] == 1 else UNKNOWN for row, exact in found], np.int64)

    def _find(self, key: Key) -> tuple[int, bool]:
        """The row, and whether the folders that both name agree."""
        parts = _parts(key)
        for start in range(max(0, len(parts) - self._depth), len(parts)):
            tail = parts[start:]
            if rows := self._by_tail.get(tail) or self._by_tail.get(_without_extension(tail)):
                whole = {row for row in rows if len(_parts(self._names[row])) == len(tail)}
                if len(rows) > 1:
                    rows = {row for row in rows if self._names[row] == key} or whole or rows
                if len(rows) > 1:
                    return AMBIGUOUS if start == 0 else UNKNOWN, True
                return min(rows), start == 0 or bool(whole)
        return UNKNOWN, True

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], set[int]]:
        tails = defaultdict(set)
        for row, (name, exported) in enumerate(zip(self._names, export_stems(self._names), strict=True)):
            parts = _parts(name)
            for start in range(len(parts)):
                tails[parts[start:]].add(row)
                tails[_without_extension(parts[start:])].add(row)
            tails[_parts(exported)].add(row)
        return tails

    @cached_property
    def _depth(self) -> int:
        return max(map(len, self._by_tail), default=0)


def namesakes(keys: list[Key], rows: Ints) -> tuple[Key, Key] | None:
    """Two paths in different folders that were both taken for one field."""
    first: dict[int, Key] = {}
    for key, row in zip(keys, rows.tolist(), strict=True):
        if row >= 0 and isinstance(key, str) and (folders := _parts(key)[:-1]):
            others = _parts(first.setdefault(row, key))[:-1]
            if any(own != other for own, other in zip(folders[::-1], others[::-1], strict=False)):
                return first[row], key
    return None
