"""What all figures share: their size, type, panels, legend and files."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from malaria_bench.core.files import atomic_file
from malaria_bench.formats.escaping import for_figure
from malaria_bench.report.palette import Looks
from malaria_bench.report.standings import Row, grouped

GUIDE: dict[str, Any] = {"color": "#999999", "linewidth": 0.6, "linestyle": (0, (3, 3)), "zorder": 1}
_PANEL_WIDTHS = {1: 3.4, 2: 3.0, 3: 2.35}  # inches: one column of a paper, or both
_LINE_HEIGHT = 0.16
_LETTERS_PER_INCH = 15
_DASHES = ("-", (0, (3, 1.5)), (0, (1, 1.2)), (0, (4, 1, 1, 1)), (0, (7, 2)))
_FILLS = ("full", "none", "left", "top")
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.h_pad": 0.05,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "grid.linewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "malaria-bench",
}
_NO_DATE: dict[str, dict[str, None]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
SUFFIXES = tuple(_NO_DATE)


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]):
        yield


def wrapped(text: str, inches: float) -> str:
    width = int(inches * _LETTERS_PER_INCH)
    lines = (textwrap.wrap(line, width, max_lines=3, placeholder="…") for line in text.split("\n"))
    return "\n".join(for_figure(part) for line in lines for part in line)


def panel_title(group: Sequence[Row]) -> str:
    """The test set, and whatever else all its rows share that a reader would not assume."""
    row, shared = group[0], []
    if {each.training for each in group} == {row.training} and row.training not in ("", row.tested_on):
        shared.append(f"trained on {row.training}")
    if {each.budget for each in group} == {row.budget} and row.budget < 100:
        shared.append(f"{row.budget}% budget")
    return "\n".join(filter(None, [row.tested_on, ", ".join(shared)]))


def panels(titles: Sequence[str], *, height: float = 2.1, most_across: int = 3) -> tuple[Figure, list[Axes]]:
    """One titled panel for each title, in a figure no wider than a page."""
    across = 2 if len(titles) == 4 else min(len(titles), most_across)
    down, width = math.ceil(len(titles) / across), _PANEL_WIDTHS[across]
    headings = [wrapped(title, width - 0.15) for title in titles]
    tallest = max(heading.count("\n") + 1 for heading in headings)
    figure = Figure(figsize=(across * width, down * (height + tallest * _LINE_HEIGHT)), layout="constrained")
    axes = [figure.add_subplot(down, across, place) for place in range(1, len(titles) + 1)]
    for panel, heading in zip(axes, headings, strict=True):
        panel.set_title(heading)
    return figure, axes


def add_legend(figure: Figure, keys: Mapping[str, Artist]) -> None:
    """A legend under the panels, in a figure grown to hold it."""
    width, height = figure.get_size_inches()
    labels = [wrapped(label, width - 0.4) for label in keys]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    across = max(1, min(len(labels), int(width / (longest / _LETTERS_PER_INCH + 0.6))))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / across)
    figure.set_size_inches(width, height + (lines + 0.6) * _LINE_HEIGHT)
    figure.legend(list(keys.values()), labels, loc="outside lower center", ncols=across, columnspacing=1.2)


_TRAITS: dict[str, Callable[[Row], str | None]] = {
    "detector": lambda row: row.detector,
    "time": lambda row: f"{row.time_limit:g} s" if row.time_limit else None,
    "training": lambda row: row.training and f"trained on {row.training}",
    "budget": lambda row: f"{row.budget}%",
}
_IN_TITLES = ("training", "budget")  # where a panel's rows share them


def _tells_apart(trait: Callable[[Row], str | None], rows: Sequence[Row]) -> bool:
    """Having no value counts only between rows of one name."""
    namesakes = grouped(rows, lambda row: row.label)
    return len(set(map(trait, rows)) - {None, ""}) > 1 or any(len(set(map(trait, same))) > 1 for same in namesakes)


class Series:
    """Names and styles rows by what differs between them, alike in every panel of a figure."""

    def __init__(self, groups: Sequence[Sequence[Row]], looks: Looks, *, ignore: str = "") -> None:
        self._looks = looks
        whole = [[row for group in groups for row in group]]
        self._traits = [
            trait
            for name, trait in _TRAITS.items()
            for scopes in [groups if name in _IN_TITLES else whole]
            if name != ignore and any(_tells_apart(trait, scope) for scope in scopes)
        ]
        rivals = (same for group in groups for same in grouped(group, lambda row: (self.name(row), row.budget)))
        if any(len({row.supervision for row in same}) > 1 for same in rivals):
            self._traits.append(lambda row: row.supervision)
        self._rows = {self.name(row): row for group in groups for row in group}

    def name(self, row: Row) -> str:
        return ", ".join(filter(None, [row.label, *(trait(row) for trait in self._traits)]))

    def line(self, row: Row) -> dict[str, Any]:
        """The arguments that style this row's line. A method's variants differ by dashes and fill."""
        variants = sorted(name for name, other in self._rows.items() if other.method == row.method)
        place, (colour, marker) = variants.index(self.name(row)), self._looks[row.method]
        dashes, fill = _DASHES[place % len(_DASHES)], _FILLS[place % len(_FILLS)]
        return {"color": colour, "marker": marker, "linestyle": dashes, "fillstyle": fill}

    def legend(self) -> dict[str, Artist]:
        return {name: Line2D([], [], **self.line(row)) for name, row in sorted(self._rows.items())}


def render(figure: Figure, dpi: int) -> Image.Image:
    """In one pass, where `savefig` makes two."""
    figure.set_dpi(dpi)
    with house_style():
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombuffer("RGBA", size, pixels).convert("RGB")


def save(figure: Figure, path: Path) -> None:
    """Write PNG, SVG or PDF, by the suffix."""
    with house_style(), atomic_file(path) as scratch:
        figure.savefig(scratch, metadata=_NO_DATE[path.suffix.lower()])
