"""The figure of each track: AP50 against budget, the magnification heat map and the adaptation bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from malaria_bench.report.canvas import GUIDE, Series, add_legend, panel_title, panels, wrapped
from malaria_bench.report.palette import Looks
from malaria_bench.report.standings import ORACLE, SOURCE_ONLY, Row, grouped
from malaria_bench.report.tracks import Study, gap_closed, grid

_BAR_HEIGHT = 0.19  # inches
_PAIRED: dict[str, Any] = {"hatch": "////", "edgecolor": "white", "linewidth": 0}


def budget_curves(studies: Sequence[Study], looks: Looks) -> Figure:
    groups = [
        group
        for study in studies
        for group in grouped(sorted(study.rows, key=lambda row: row.tested_on), lambda row: row.first.test_key)
    ]
    figure, axes = panels([panel_title(group) for group in groups])
    series = Series(groups, looks, ignore="budget")
    for panel, group in zip(axes, groups, strict=True):
        for rows in grouped(group, series.name):
            means, sds = np.array([row.ap50 for row in rows], float).T
            budgets, style = [row.budget for row in rows], series.line(rows[0])
            panel.errorbar(budgets, means, sds, **style, capsize=2, elinewidth=0.7, label=series.name(rows[0]))
        # A square-root axis keeps 0% and spreads the small budgets, where methods differ.
        panel.set_xscale("function", functions=(lambda x: np.sqrt(x + 2), lambda x: x**2 - 2))
        panel.set(xlim=(-0.8, 108), ylim=(0, 1), xlabel="Label budget (%)", ylabel="Parasite AP50")
        panel.set_xticks(sorted({0, 100, *(row.budget for row in group)}))
    add_legend(figure, series.legend())
    return figure


def heat_maps(studies: Sequence[Study], looks: Looks) -> Figure:
    groups = [(study, group) for study in studies for group in study.groups]
    series = Series([[group[0] for _, group in groups]], looks, ignore="training")
    widest = max(len(grid(study.rows).tested) for study in studies)
    titles = [f"{study.title}\n{series.name(group[0])}" for study, group in groups]
    figure, axes = panels(titles, height=2.5, most_across=2)
    for panel, (study, group) in zip(axes, groups, strict=True):
        (trained, tested, _), cells = grid(study.rows), grid(group).cells
        found = [[cells.get((source, test)) for test in tested] for source in trained]
        values = np.array([[row and row.ap50.mean for row in line] for line in found], float)
        image = panel.imshow(values, cmap="viridis", vmin=0, vmax=1, aspect="auto")
        for (down, across), value in np.ndenumerate(values):
            text, ink = "–" if np.isnan(value) else f"{value:.2f}", "white" if value < 0.55 else "black"
            panel.text(across, down, text, ha="center", va="center", color=ink, fontsize=8 if widest < 5 else 6.5)
        panel.set_xticks(range(len(tested)), [wrapped(view.name, 0.8) for view in tested], rotation=90 * (widest > 3))
        panel.set_yticks(range(len(trained)), [wrapped(view.name, 0.8) for view in trained])
        panel.set(xlabel="Tested at", ylabel="Trained at")
        panel.grid(False)
        panel.spines[:].set_visible(False)
    figure.colorbar(image, ax=axes, label="Parasite AP50", shrink=1 / len(axes) ** 0.3, aspect=25)
    return figure


def adaptation_bars(studies: Sequence[Study], looks: Looks) -> Figure:
    groups = [(study, group) for study in studies for group in study.groups]
    heights = [len(group) for _, group in groups]
    figure = Figure(figsize=(5.6, _BAR_HEIGHT * sum(heights) + 0.8 * len(groups)), layout="constrained")
    axes = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (study, group) in zip(axes, groups, strict=True):
        detector = f"{group[0].detector} detector" if group[0].detector else ""
        panel.set_title(wrapped(f"{study.title}\n{detector}", 4))
        _bars(panel, group, looks)
    axes[-1].set_xlabel("Parasite AP50, and the share of the gap closed")
    rows, keys = [row for study in studies for row in study.rows], {}
    if any(row.is_paired for row in rows):
        keys["Uses the pairing"] = Patch(facecolor="#777777", **_PAIRED)
    if any(row.is_registered for row in rows):
        keys["† Favoured where test boxes were registered too"] = Patch(visible=False)
    if keys:
        add_legend(figure, keys)
    return figure


def _bars(panel: Axes, group: Sequence[Row], looks: Looks) -> None:
    series = Series([group], looks)
    for place, row in enumerate(group):
        mean, sd = row.ap50.mean or 0, row.ap50.sd
        whisker = {"elinewidth": 0.7, "capthick": 0.7}
        fill = {"color": looks[row.method].colour, **(_PAIRED if row.is_paired else {})}
        panel.barh(place, mean, 0.72, xerr=sd, capsize=2, error_kw=whisker, **fill)
        gap, is_reference = gap_closed(row, group), row.method in (SOURCE_ONLY, ORACLE)
        if is_reference:
            panel.axvline(mean, **GUIDE)
        share = "" if gap is None or is_reference else f"  {gap:z.0%}".replace("-", "−")
        panel.text(1.02, place, f"{mean:.2f}{share}", va="center", fontsize=7)
    panel.set_yticks(range(len(group)), [wrapped(series.name(row) + " †" * row.is_registered, 2.4) for row in group])
    panel.set(xlim=(0, 1), ylim=(len(group) - 0.4, -0.6))
    panel.grid(False, axis="y")
