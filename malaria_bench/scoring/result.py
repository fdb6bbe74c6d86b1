"""A scored submission: the report, and what lies behind it for plots and comparisons."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from malaria_bench.core.boxes import Flags, Floats
from malaria_bench.core.detections import Detections
from malaria_bench.scoring.counts import Counts
from malaria_bench.scoring.errors import Outcome, Outcomes
from malaria_bench.scoring.overlaps import Placed
from malaria_bench.scoring.truth import Truth


@dataclass(frozen=True)
class Overlay:
    """One field's (N, 4) boxes by their fate, at the count threshold and IoU 0.5."""

    hits: Floats
    false_alarms: Floats
    misses: Floats
    ignored: Floats


@dataclass(frozen=True, kw_only=True)
class Scored:
    report: dict[str, Any]
    resampled: dict[str, Floats]  # by the keys of the report's `intervals`: the figure, then its resamples
    truth: Truth
    detections: Detections | None  # None for a submission of sample scores alone
    threshold: float
    sample_scores: dict[str, float]  # as submitted
    field_counts: Counts
    counted: Placed  # the scored detections that reach the threshold, best first
    outcomes: Outcomes

    @property
    def roc(self) -> tuple[Floats, Floats] | None:
        """The false and true positive rates of the samples' diagnoses."""
        roc = self.report["clinical"]["roc"]
        return roc and (np.array(roc["false_positive_rate"]), np.array(roc["true_positive_rate"]))

    def overlay(self, image_id: int) -> Overlay:
        truth, outcomes = self.truth, self.outcomes.of_detections
        (row,) = truth.rows_of(np.array([image_id]))

        def drawn(kind: Flags) -> Floats:
            return self.counted.boxes[kind & (self.counted.rows == row)]

        misses = truth.objects.boxes[(truth.objects.rows == row) & ~truth.crowd & ~self.outcomes.found]
        hits, ignored = outcomes == Outcome.HIT, outcomes == Outcome.IGNORED
        return Overlay(drawn(hits), drawn(~hits & ~ignored), misses, drawn(ignored))


def resampled_figures(figures: dict[str, Any], prefix: str = "") -> dict[str, Floats]:
    """The figures that come with resamples, by their dotted path."""
    found: dict[str, Floats] = {}
    for key, figure in figures.items():
        if isinstance(figure, dict):
            found |= resampled_figures(figure, f"{prefix}{key}.")
        elif isinstance(figure, np.ndarray) and figure.ndim:
            found[prefix + key] = figure
    return found


def plain(figure: Any) -> Any:
    """As JSON has it: without the resamples, and with None for NaN."""
    if isinstance(figure, dict):
        return {key: plain(each) for key, each in figure.items()}
    if isinstance(figure, np.ndarray | np.generic):
        figure = figure.item(0)
    return None if isinstance(figure, float) and math.isnan(figure) else figure
