"""CSV as people and spreadsheets save it. Columns are found by name."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import check_rows, read_bounded
from malaria_bench.formats.numerals import decimal_marks, parse_number

# What a column is for -> the names that it may have, best first.
Columns = Mapping[str, Sequence[str]]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_LONGEST_HEADER = 50_000
_CELLS_THAT_SHOW_THE_DECIMAL_MARK = 10_000
_BATCH = 512
_FORMULA = re.compile(r"['\s]*[=+\-@]")


class Readable(Protocol):
    """A path, or a file of a download, which may lie in a zip."""

    def read_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class Table:
    path: object
    separator: str
    headers: dict[str, str]
    cells: dict[str, NDArray[Any]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, role: str) -> bool:
        return role in self.cells

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def text(self, role: str) -> list[str]:
        cells = self.cells[role].tolist()
        for row in np.flatnonzero(np.strings.startswith(self.cells[role], "'")):
            cells[row] = cells[row][bool(_FORMULA.match(cells[row])) :]
        return cells

    def numbers(self, role: str) -> Floats:
        """NaN where a cell is blank."""
        if len(self._marks) == 1:
            (mark,) = self._marks
            if not (np.strings.find(self.cells[role], "," if mark == "." else ".") >= 0).any():
                with suppress(ValueError):  # the loop below names the cell
                    return np.strings.replace(self.cells[role], ",", ".").astype(np.float64)
        numbers = np.empty(len(self))
        for row, cell in enumerate(self.text(role)):
            try:
                numbers[row] = parse_number(cell, self._marks)
            except ValueError as error:
                fix = "Write it as a plain number, such as 1234.5."
                raise InputError(self.place(row), f"{role} {cell[:40]!r} {error}", fix) from error
        return numbers

    @cached_property
    def _marks(self) -> set[str]:
        shown = decimal_marks(
            chain.from_iterable(column[:_CELLS_THAT_SHOW_THE_DECIMAL_MARK].tolist() for column in self.cells.values())
        )
        if shown or self.separator == ";":
            return shown
        has_commas = any((np.strings.find(column, ",") >= 0).any() for column in self.cells.values())
        return set() if has_commas else {"."}


def _plain(name: str) -> str:
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", name).casefold()


def find_columns(names: Sequence[str], columns: Columns) -> dict[str, int]:
    """Where each role is among `names`, whatever their case, punctuation and bracketed units."""
    plain = [_plain(name) for name in names]
    places = {
        role: [plain.index(name) for name in map(_plain, known) if name in plain] for role, known in columns.items()
    }
    return {role: found[0] for role, found in places.items() if found}


def read_table(path: Readable, columns: Columns, required: Collection[str] = ()) -> Table:
    """Read the `columns` that the file has, passing over titles, comments and empty rows."""
    content = read_bounded(path) if isinstance(path, Path) else path.read_bytes()
    check_rows(path, content.count(b"\n") or content.count(b"\r"))
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    try:
        start = list(islice(text, _HEADER_WITHIN_LINES))
        above, separator, header = _find_header(start, columns)
        places = find_columns(header, columns)
        _check_header(path, header, places, {role: columns[role] for role in required or (() if places else columns)})
        lines: list[int] = []
        rows = _rows(path, chain(start[above + 1 :], text), separator, header, above + 1, lines)
        picked = map(itemgetter(*places.values()), rows)
        batches = [np.empty((0, len(places)), "T")]
        while batch := list(islice(picked, _BATCH)):
            batches.append(np.array(batch, "T").reshape(len(batch), -1))
    except UnicodeDecodeError as error:
        raise InputError(path, "is not UTF-8 text", "Save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise InputError(path, f"is not a CSV table ({error})", "Check its quotation marks.") from error
    cells = {
        role: np.strings.strip(np.concatenate([batch[:, place] for batch in batches]))
        for place, role in enumerate(places)
    }
    return Table(path, separator, {role: header[place] for role, place in places.items()}, cells, lines)


def _find_header(start: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The line and separator that give the most known names."""
    readings = [
        (above, separator, next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True)))
        for above, line in enumerate(start)
        for separator in _SEPARATORS
    ]
    return max(readings, key=lambda reading: len(find_columns(reading[2], columns)), default=(0, ",", []))


def _check_header(path: object, header: list[str], places: dict[str, int], required: Columns) -> None:
    for role, names in required.items():
        if role not in places:
            cause = f"has no {role} column among {', '.join(header)[:200]!r}" if header else "has no header row"
            raise InputError(path, cause, f"Add a header that names one of: {', '.join(names)}.")
    plain = [_plain(name) for name in header]
    for place in places.values():
        if plain.count(plain[place]) > 1:
            raise InputError(path, f"has two columns named {header[place]!r}", "Remove or rename one.")


def _rows(
    path: object, text: Iterator[str], separator: str, header: list[str], above: int, lines: list[int]
) -> Iterator[list[str]]:
    """The rows with data, each as wide as the header. Their line numbers are added to `lines`."""
    # Strict, or one stray quotation mark would swallow every later row.
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    width = len(header)
    for cells in reader:
        if cells == header or not "".join(cells).strip(" \t\xa0-="):
            continue
        if cells[0].startswith("#") and not any(cells[1:]):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                cause = f"has {len(cells)} cells under a header of {width}"
                raise InputError(
                    f"{path}, line {above + reader.line_num}", cause, f"Quote cells that hold {separator!r}."
                )
            cells += [""] * (width - len(cells))
        lines.append(above + reader.line_num)
        yield cells


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ",") -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which `Table.text` takes off again."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in chain([header], rows)
    )
    return text.getvalue().encode()
