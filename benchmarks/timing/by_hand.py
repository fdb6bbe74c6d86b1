"""The steps that a researcher would script with a COCO scorer, pandas and matplotlib, and none of our code."""

from collections.abc import Mapping, Sequence

import numpy as np

RECALLS = np.linspace(0, 1, 101)


def precision(cocoeval, truth, predictions: str | np.ndarray, ious: Sequence[float] | None = None) -> np.ndarray:
    """(IoU thresholds, recalls) of the first class, with the cap on detections lifted and one size range."""
    scorer = cocoeval(truth, truth.loadRes(predictions), "bbox")
    scorer.params.maxDets, scorer.params.areaRng, scorer.params.areaRngLbl = [10**5], [[0, 1e10]], ["all"]
    if ious is not None:
        scorer.params.iouThrs = np.array(ious)
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][:, :, 0, 0, 0]


def draw_curves(
    x: Sequence[float], runs: Mapping[str, np.ndarray], labels: tuple[str, str], out: str, dpi: int
) -> None:
    """Each method's mean over its (runs, points) array, in a band of one sd."""
    from matplotlib.figure import Figure

    figure = Figure((3.4, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel=labels[0], ylabel=labels[1], title="films")
    for method, y in runs.items():
        mean, sd = y.mean(axis=0), y.std(axis=0)
        axes.plot(x, mean, label=method)
        axes.fill_between(x, mean - sd, mean + sd, alpha=0.2)
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(out, dpi=dpi)


def draw_counts(true: np.ndarray, predicted: np.ndarray, out: str, dpi: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((3.4, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="True parasites", ylabel="Predicted", title="films")
    axes.scatter(true, predicted, alpha=0.5)
    axes.axline((0, 0), slope=1, color="grey")
    figure.savefig(out, dpi=dpi)


def draw_budgets(runs, out: str, dpi: int) -> None:
    """From a data frame with a line for each run."""
    from matplotlib.figure import Figure

    figure = Figure((3.4, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Label budget (%)", ylabel="AP50", title="films")
    for method, own in runs.groupby("method"):
        spread = own.groupby("budget")["AP50"].agg(["mean", "std"])
        axes.errorbar(spread.index, spread["mean"], spread["std"], marker="o", capsize=2, label=method)
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(out, dpi=dpi)
