"""Numbers as spreadsheets write them: with a decimal point or comma, and perhaps grouped in thousands."""

import math
import re
import unicodedata
from collections.abc import Iterable

BLANKS = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-"})
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+(?:[{mark}]\d*)?") for mark, group in (".,", ",.")
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[-+]?[\d.,' ]*([.,])\d+(?:[eE][-+]?\d+)?")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be using as a decimal mark. `1,234` shows nothing."""
    marks = set()
    for cell in cells:
        found = _FRACTION.fullmatch(cell)
        if found and cell.count(found[1]) == 1 and not _EITHER.fullmatch(cell):
            marks.add(found[1])
    return marks


def parse_number(cell: str, marks: set[str]) -> float:
    """NaN for a blank. `marks` are the table's decimal marks. A ValueError completes the sentence "<cell> ..."."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if cell.lower() in BLANKS:
        return math.nan
    if len(marks) != 1 and _EITHER.fullmatch(cell):
        raise ValueError("could have a decimal mark or a thousands separator")
    for mark in sorted(".,", key=lambda mark: mark not in marks):
        plain = re.sub(rf"[^-\d{mark}]", "", cell) if _GROUPED[mark].fullmatch(cell) else cell
        if not {".", ","} - {mark} & set(plain):
            try:
                return float(plain.replace(",", "."))
            except ValueError:
                continue
    raise ValueError("is not a number")
