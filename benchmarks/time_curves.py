"""The table and the figure of training_time.py's points."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from malaria_bench.formats.text_tables import markdown
from malaria_bench.report.canvas import add_legend, house_style, save
from malaria_bench.report.palette import assign_looks

MEAN = "Mean"
LABELS = {
    "vanilla": "vanilla (ours)",
    "retinanet-resnet18": "torchvision RetinaNet-R18",
    "retinanet-pretrained": "torchvision RetinaNet, pretrained",
    "yolo26n-resnet18": "YOLO26n head on ResNet-18",
    "yolo26n-pretrained": "YOLO26n, pretrained",
    "yolo26n": "YOLO26n, random start",
}
LOOKS = assign_looks(LABELS)
NUMBER_HEIGHT = 0.06  # in AP


def summarise(points: pd.DataFrame) -> pd.DataFrame:
    """AP50 over seeds, by dataset, contender and time. A seed has a mean only where it has run on every dataset."""
    wide = points.pivot(index=["contender", "seconds", "seed"], columns="dataset", values="ap50")
    wide[MEAN] = wide.mean(axis=1, skipna=False)
    long = wide.melt(ignore_index=False, value_name="ap50").dropna()
    return long.groupby(["dataset", "contender", "seconds"])["ap50"].agg(["mean", "std", "min", "max", "count"])


def _panels(points: pd.DataFrame) -> list[str]:
    return [*sorted(set(points["dataset"])), MEAN]


def _contenders(points: pd.DataFrame) -> list[str]:
    return [name for name in LABELS if name in set(points["contender"])]


def table(points: pd.DataFrame) -> str:
    """Mean (sd) over seeds."""
    cells = {
        key: f"{row['mean']:.3f}" + (f" ({row['std']:.3f})" if row["count"] > 1 else "")
        for key, row in summarise(points).iterrows()
    }
    rows = [["Contender", "Training", "Seeds", *_panels(points), "Steps"]]
    for name in _contenders(points):
        for seconds, runs in points[points["contender"] == name].groupby("seconds"):
            scores = [cells.get((dataset, name, seconds), "–") for dataset in _panels(points)]
            seeds, steps = runs["seed"].nunique(), runs["steps"].median()
            rows.append([LABELS[name], f"{seconds} s", str(seeds), *scores, f"{steps:,.0f}"])
    return markdown(rows)


def draw(points: pd.DataFrame, split: str, path: Path) -> None:
    """A panel for each dataset, and one for their mean. Bars span the seeds."""
    summary, titles = summarise(points).reset_index(), _panels(points)
    styles = {name: {"color": LOOKS[name].colour, "marker": LOOKS[name].marker} for name in _contenders(points)}
    with house_style():
        figure = Figure(figsize=(7.05, 2.05), layout="constrained")
        axes = dict(zip(titles, figure.subplots(1, len(titles), sharex=True, sharey=True), strict=True))
        for (dataset, name), line in summary.groupby(["dataset", "contender"]):
            spread = [(line["mean"] - line["min"]).abs(), (line["max"] - line["mean"]).abs()]
            on_top = 3 if name == "vanilla" else 2
            axes[dataset].errorbar(line["seconds"], line["mean"], spread, **styles[name], elinewidth=0.7, zorder=on_top)
        for title, panel in axes.items():
            panel.set_title(title, fontweight="bold" if title == MEAN else "normal")
            panel.set(xlim=(0, 1.3 * points["seconds"].max()), ylim=(0, 1), xlabel="Training time (s)")
            panel.set_xticks([0, *sorted(set(points["seconds"]))])
        axes[titles[0]].set_ylabel(f"{split.capitalize()} parasite AP50")
        _number_the_ends(axes[MEAN], summary[summary["dataset"] == MEAN])
        add_legend(figure, {LABELS[name]: Line2D([], [], **style) for name, style in styles.items()})
    save(figure, path)


def _number_the_ends(panel: Axes, means: pd.DataFrame) -> None:
    height = 0.0
    for end in means.groupby("contender").tail(1).sort_values("mean").itertuples():
        height = max(end.mean, height + NUMBER_HEIGHT)
        style = {"va": "center", "fontsize": 7, "color": LOOKS[end.contender].colour}
        panel.text(end.seconds, height, f"  {end.mean:.2f}", **style)
