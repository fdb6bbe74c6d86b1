"""Submissions as CSV."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.formats.submissions.rows import (
    COLUMNS,
    BoxRows,
    KeyColumns,
    Keys,
    SampleRows,
    assemble,
    needed_roles,
)
from malaria_bench.formats.tables import Table, format_table, read_table

_BETWEEN_NUMBERS = re.compile(r"[][(),;]|np\.\w+")  # numpy prints a number as np.float32(1.5)


@dataclass(frozen=True)
class _Source:
    table: Table

    def keys(self, role: str) -> Keys:
        return Keys.of(self.table.text(role))

    def numbers(self, role: str) -> Floats:
        return self.table.numbers(role)

    def place(self, row: int) -> str:
        return self.table.place(row)

    def boxes(self) -> Floats:
        """From cells like `[10, 20, 30, 30]`, which is how pandas saves a column of lists."""
        boxes = np.full((len(self.table), 4), np.nan)
        for row, cell in enumerate(self.table.text("bbox")):
            try:
                if numbers := _BETWEEN_NUMBERS.sub(" ", cell).split():
                    x, y, width, height = map(float, numbers)
                    boxes[row] = x, y, width, height
            except ValueError as error:
                fix = "Write it as [x, y, width, height]."
                raise InputError(self.place(row), f"bbox {cell[:80]!r} is not four numbers", fix) from error
        return boxes


def read_csv_rows(path: Path) -> BoxRows | SampleRows:
    table = read_table(path, COLUMNS, required=["score"])
    return assemble(_Source(table), {role: table.headers[role] for role in needed_roles(table.cells, path)})


def format_csv_rows(detections: Detections, keys: KeyColumns, separator: str) -> bytes:
    rows = zip(*keys.values(), *detections.boxes.T.tolist(), detections.scores.tolist(), strict=True)
    return format_table([*keys, "x", "y", "width", "height", "score"], rows, separator)
