"""Figures with a panel for each test set: AP against IoU, precision-recall, sample ROC and counts."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from malaria_bench.core.boxes import Floats
from malaria_bench.report.canvas import GUIDE, Series, add_legend, panel_title, panels
from malaria_bench.report.palette import Looks
from malaria_bench.report.scores import RECALLS
from malaria_bench.report.standings import Row
from malaria_bench.report.tables import mean_cell

Groups = Sequence[Sequence[Row]]
_UNIT = (-0.02, 1.02)


def _note(axes: Axes, text: str, corner: tuple[float, float]) -> None:
    horizontal, vertical = "right" if corner[0] > 0.5 else "left", "top" if corner[1] > 0.5 else "bottom"
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    axes.text(*corner, text, transform=axes.transAxes, ha=horizontal, va=vertical, fontsize=7, bbox=backing)


def _curves(
    groups: Groups, looks: Looks, runs: Callable[[Row], tuple[Floats, Floats]], x_label: str, y_label: str
) -> tuple[Figure, list[Axes]]:
    """Each row's mean curve, in a band of one sd. `runs` gives the x values and a (runs, points) array of y."""
    figure, axes = panels([panel_title(group) for group in groups])
    series = Series(groups, looks)
    for panel, group in zip(axes, groups, strict=True):
        for place, row in enumerate(group):
            (x, y), style = runs(row), series.line(row)
            mean = y.mean(axis=0)
            panel.plot(x, mean, **style, markevery=(0.2 * (place + 1) / len(group), 0.2), label=series.name(row))
            if len(y) > 1:
                sd = y.std(axis=0, ddof=1)
                low, high = np.clip([mean - sd, mean + sd], 0, 1)
                panel.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
        panel.set(xlabel=x_label, ylabel=y_label, xlim=_UNIT, ylim=_UNIT)
    add_legend(figure, series.legend())
    return figure, axes


def _headline(axes: Sequence[Axes], groups: Groups, name: str, score: str) -> None:
    for panel, group in zip(axes, groups, strict=True):
        if len(group) == 1:
            corner = (0.97, 0.03) if score == "sample_auc" else (0.04, 0.04)
            _note(panel, f"{name} {mean_cell(*group[0].spread(score)).text}", corner)


def ap_against_iou(groups: Groups, looks: Looks) -> Figure:
    def runs(row: Row) -> tuple[Floats, Floats]:
        curves = np.array(row.values("ap_by_iou"))
        return curves[0, :, 0], curves[:, :, 1]

    figure, axes = _curves(groups, looks, runs, "IoU threshold", "Parasite AP")
    for panel in axes:
        panel.axvline(0.5, **GUIDE)
        panel.set(xlim=(0.08, 0.97), xticks=[0.1, 0.3, 0.5, 0.7, 0.9])
    _headline(axes, groups, "AP50", "ap50")
    return figure


def precision_recall(groups: Groups, looks: Looks) -> Figure:
    def runs(row: Row) -> tuple[Floats, Floats]:
        return np.linspace(0, 1, RECALLS), np.array(row.values("precision"))

    figure, axes = _curves(groups, looks, runs, "Recall", "Precision at IoU 0.5")
    _headline(axes, groups, "AP50", "ap50")
    return figure


def sample_roc(groups: Groups, looks: Looks) -> Figure:
    def runs(row: Row) -> tuple[Floats, Floats]:
        # Every run is read on both sides of every run's corners, which keeps steps upright in the mean.
        curves = [np.array(curve) for curve in row.values("roc")]
        corners = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
        rates = (corners[:, None] + [-1e-9, 1e-9]).ravel()
        return rates.clip(0, 1), np.array([np.interp(rates, curve[:, 0], curve[:, 1], left=0) for curve in curves])

    figure, axes = _curves(groups, looks, runs, "1 − specificity", "Sensitivity")
    for panel in axes:
        panel.plot([0, 1], [0, 1], **GUIDE)
    _headline(axes, groups, "AUC", "sample_auc")
    return figure


def count_scatter(groups: Groups, looks: Looks) -> Figure:
    """A panel for each row, with the fields of all its runs."""
    rows, series = [row for group in groups for row in group], Series(groups, looks)
    figure, axes = panels([f"{panel_title([row])}\n{series.name(row)}" for row in rows], height=2.3)
    for panel, row in zip(axes, rows, strict=True):
        fields: Counter[tuple[int, int]] = Counter()
        for run in row.values("counts"):
            fields.update({(true, predicted): number for true, predicted, number in run})
        points, numbers = np.array(list(fields)), np.array(list(fields.values()))
        areas = np.minimum(7 * numbers**0.7, 250)
        panel.scatter(
            points[:, 0], points[:, 1], areas, color=looks[row.method].colour, alpha=0.65, linewidths=0, zorder=2
        )
        top = max(points.max(), 1)
        limits = (-0.06 * top, 1.25 * top)  # with room for the note above the dots
        panel.axline((0, 0), slope=1, **GUIDE)
        panel.set(xlim=limits, ylim=limits, xlabel="True parasites in the field", ylabel="Predicted")
        panel.set_box_aspect(1)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        r2, pearson = (mean_cell(*row.spread(score), decimals=2).text for score in ("count_r2", "count_pearson_r2"))
        _note(panel, f"R² {r2}\nPearson R² {pearson}", (0.04, 0.98))
    return figure
