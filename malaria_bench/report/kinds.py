"""The kinds of figure that stored scores can give. Matplotlib is imported only to draw one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from malaria_bench.report.palette import Looks
from malaria_bench.report.standings import Row
from malaria_bench.report.tracks import Study, Track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Parts = Sequence[Sequence[Row]] | Sequence[Study]  # the rows of each panel, or the studies of a track


@dataclass(frozen=True)
class Kind:
    score: str  # the field of `Scores` that a row must have
    caption: str
    needs: str = "a submission of boxes"
    track: Track | None = None

    def usable(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row.values(self.score)]


OVERLAY = "overlay"  # the one other kind, which needs the photos
_BAND = "Bands are one sd over runs."
KINDS = {
    "iou": Kind("ap_by_iou", f"AP against the IoU threshold. {_BAND}"),
    "pr": Kind("precision", f"Precision against recall. {_BAND}"),
    "counts": Kind("counts", "Predicted against true counts, for the best-ranked rows. Larger dots hold more fields."),
    "roc": Kind("roc", f"Diagnosis of samples. {_BAND}", "a test set with positive and negative samples"),
    "budget": Kind(
        "ap50",
        "AP50 against the label budget. Bars are one sd over runs.",
        "a run with a budget under 100%",
        "label-efficiency",
    ),
    "magnification": Kind(
        "ap50",
        "Mean AP50 from each view to each other.",
        "a run trained on one config, such as m5:hcm-1000x, and tested on another",
        "magnification",
    ),
    "adaptation": Kind("ap50", "AP50 on the target, with one sd over runs.", "a run with a target", "adaptation"),
}


def draw(kind: str, parts: Parts, looks: Looks) -> "Figure":
    from malaria_bench.report import canvas, curves, track_figures

    painters: dict[str, Callable[[Any, Looks], Figure]] = {
        "iou": curves.ap_against_iou,
        "pr": curves.precision_recall,
        "counts": curves.count_scatter,
        "roc": curves.sample_roc,
        "budget": track_figures.budget_curves,
        "magnification": track_figures.heat_maps,
        "adaptation": track_figures.adaptation_bars,
    }
    with canvas.house_style():
        return painters[kind](parts, looks)
