"""The tables and pictures of a leaderboard, before they take any file format."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

Section = Literal["results", "label-efficiency", "magnification", "adaptation", "data", "reported"]
UNDEFINED = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    # What a DataFrame holds in place of the text, by the suffix of the column's name. The first number sorts.
    numbers: dict[str, float | None] = field(default_factory=dict)

    @property
    def number(self) -> float | None:
        return next(iter(self.numbers.values()), None)


def text_cell(text: str | None) -> Cell:
    return Cell(text or UNDEFINED)


def number_cell(value: float | None, pattern: str = "{}") -> Cell:
    return Cell(UNDEFINED if value is None else pattern.format(value).replace("-", "−"), {"": value})


def mean_cell(mean: float | None, sd: float | None, decimals: int = 3) -> Cell:
    text = number_cell(mean, f"{{:z.{decimals}f}}").text
    return Cell(text if sd is None else f"{text} ({sd:.{decimals}f})", {"": mean, " sd": sd})


def interval_cell(low: float | None, high: float | None) -> Cell:
    text = UNDEFINED if low is None or high is None else f"{low:.3f}–{high:.3f}"
    return Cell(text, {" low": low, " high": high})


Line = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    section: Section
    key: str  # tells the tables of one section apart, in file names
    title: str
    note: str
    groups: list[list[Line]]  # lines that are compared with each other; all have the same columns

    @property
    def name(self) -> str:
        return f"{self.section}-{self.key}"

    @property
    def lines(self) -> list[Line]:
        return [line for group in self.groups for line in group]

    @cached_property
    def columns(self) -> list[str]:
        """The columns to print: those that say something."""
        return [column for column in self.groups[0][0] if any(line[column].text != UNDEFINED for line in self.lines)]

    def is_numeric(self, column: str) -> bool:
        return bool(self.groups[0][0][column].numbers)

    def frame(self) -> "pd.DataFrame":
        """Every column, with numbers as numbers."""
        import pandas as pd

        columns: dict[str, pd.Series] = {}
        for column, first in self.groups[0][0].items():
            cells = [line[column] for line in self.lines]
            for suffix in first.numbers:
                columns[column + suffix] = pd.to_numeric(pd.Series([cell.numbers[suffix] for cell in cells]))
            if not first.numbers:
                columns[column] = pd.Series([None if cell.text == UNDEFINED else cell.text for cell in cells])
        return pd.DataFrame(columns)


@dataclass(frozen=True)
class Picture:
    path: Path  # within the leaderboard's folder
    caption: str
    table: str  # the name of the table that it follows
