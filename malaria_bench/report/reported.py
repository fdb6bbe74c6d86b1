"""The numbers that papers report, kept as data files and shown apart from ours."""

import math
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from malaria_bench.core.catalog import SHIPPED
from malaria_bench.core.files import read_toml
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.tables import Line, Table, mean_cell, text_cell


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    labels: list[str]
    values: list[float]  # nan where the paper gives none
    sd: list[float] | None = None


class _Reported(msgspec.Struct, forbid_unknown_fields=True):
    format_version: Literal[1]
    title: str
    source: str
    note: str
    decimals: Annotated[int, msgspec.Meta(ge=0, le=6)]
    labels: list[str]
    columns: list[str]
    rows: Annotated[list[_Row], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        for row in self.rows:
            if len(row.labels) != len(self.labels) or {len(row.values), len(row.sd or row.values)} != {
                len(self.columns)
            }:
                raise ValueError(f"the row {row.labels} needs one item for each of `labels` and `columns`")

    def line(self, row: _Row) -> Line:
        line = dict(zip(self.labels, map(text_cell, row.labels), strict=True))
        for index, column in enumerate(self.columns):
            given = not math.isnan(row.values[index])
            sd = row.sd[index] if given and row.sd else None
            line[column] = mean_cell(row.values[index] if given else None, sd, self.decimals)
        return line


def reported_tables(leaderboard: Path) -> list[Table]:
    """The shipped files and the leaderboard's own, which replace shipped ones of the same name."""
    paths = {
        for_file_name(path.stem): path
        for folder in (SHIPPED / "leaderboards", leaderboard)
        for path in sorted(folder.glob("reported/*.toml"))
    }
    tables = []
    for key, path in sorted(paths.items()):
        paper = read_toml(path, _Reported)
        lines = [paper.line(row) for row in paper.rows]
        tables.append(Table("reported", key, f"{paper.title}, as reported", f"{paper.source}. {paper.note}", [lines]))
    return tables
