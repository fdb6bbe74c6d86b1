"""Writes tables as Markdown, CSV, LaTeX and HTML, and for a terminal."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from malaria_bench.formats.escaping import for_latex, for_markdown, plain
from malaria_bench.formats.tables import format_table
from malaria_bench.formats.text_tables import aligned
from malaria_bench.report.tables import UNDEFINED, Cell, Picture, Section, Table

MARKER = "Written by `malaria-bench leaderboard`. Edits are overwritten."
_CSV_DECIMALS = 6
_INTRODUCTION = (
    "Every score here is computed from stored predictions. AP50 is the mean over parasite classes, with no cap on "
    "detections. Draws and seeds fold into mean (sd). The 95% interval is AP50's, from resampling patients or "
    "slides, with its bounds averaged over the runs. Rows are ranked together only if they share their training, "
    "target and test data and their budget. The papers' own numbers stand apart, at the end."
)
_SECTIONS: dict[Section, tuple[str, str]] = {
    "results": ("Results", ""),
    "label-efficiency": ("Label efficiency", ""),
    "magnification": ("Magnification", ""),
    "adaptation": ("Adaptation", ""),
    "data": ("Data", ""),
    "reported": (
        "Reported in papers",
        "Copied from the papers, not measured here. Their splits and scoring may differ, so they are never ranked "
        "with the results above.",
    ),
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("malaria_bench.report"),
    autoescape=jinja2.select_autoescape(["html.jinja"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters |= {"markdown": for_markdown, "latex": for_latex, "plain": plain}


def _page(template: str, tables: Sequence[Table], pictures: Sequence[Picture], **more: object) -> str:
    sections = [
        {"key": key, "title": title, "note": note, "tables": own}
        for key, (title, note) in _SECTIONS.items()
        if (own := [table for table in tables if table.section == key])
    ]
    return _templates.get_template(template).render(
        marker=MARKER, introduction=_INTRODUCTION, sections=sections, pictures=pictures, **more
    )


def as_markdown(tables: Sequence[Table], pictures: Sequence[Picture]) -> str:
    return _page("readme.md.jinja", tables, pictures)


def as_html(tables: Sequence[Table], pictures: Sequence[Picture], pngs: Mapping[Path, bytes]) -> str:
    encoded = {path: base64.b64encode(png).decode() for path, png in pngs.items()}
    return _page("site.html.jinja", tables, pictures, encoded=encoded)


def as_latex(table: Table) -> str:
    return _templates.get_template("table.tex.jinja").render(marker=MARKER, table=table)


def _csv_values(cell: Cell) -> list[object]:
    if cell.numbers:
        return [number and round(number, _CSV_DECIMALS) for number in cell.numbers.values()]
    return ["" if cell.text == UNDEFINED else plain(cell.text)]


def as_csv(table: Table) -> str:
    header = [plain(column + suffix) for column, cell in table.lines[0].items() for suffix in cell.numbers or [""]]
    rows = ([value for cell in line.values() for value in _csv_values(cell)] for line in table.lines)
    return "\N{BYTE ORDER MARK}" + format_table(header, rows).decode()  # without the mark, Excel misreads "²"


def as_text(table: Table) -> str:
    lines = [table.columns, *([line[column].text for column in table.columns] for line in table.lines)]
    return f"{plain(table.title)}\n{aligned(lines)}"
