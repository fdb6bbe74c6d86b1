"""Parasite counts, and the score threshold that makes them most accurate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import Floats, Ints
from malaria_bench.core.detections import DEFAULT_THRESHOLD, Detections
from malaria_bench.core.labels import Classes, Field
from malaria_bench.scoring.intervals import Weights
from malaria_bench.scoring.precision import ratio
from malaria_bench.scoring.truth import Truth


@dataclass(frozen=True)
class Counts:
    """True and predicted parasites, for each annotated field or each sample that has one."""

    true: Ints
    predicted: Ints


def count_figures(counts: Counts, samples: Ints, weights: Weights) -> dict[str, Floats]:
    """R², Pearson's r² and the mean absolute error under each weighting. `samples` has the sample of each count."""
    true, predicted = counts.true, counts.predicted
    terms = [np.ones(len(true)), true, predicted, true**2, predicted**2, true * predicted, abs(true - predicted)]
    per_sample = np.array([np.bincount(samples, term, weights.shape[1]) for term in terms], np.float64)
    n, t, p, tt, pp, tp, error = per_sample @ weights.T
    # Whole numbers throughout, so counts that do not vary give a spread of exactly 0.
    true_spread, predicted_spread = n * tt - t * t, n * pp - p * p
    return {
        "r2": 1 - ratio(n * (tt - 2 * tp + pp), true_spread),
        "pearson_r2": ratio((n * tp - t * p) ** 2, true_spread * predicted_spread),
        "mae": ratio(error, n),
    }


def fit_threshold(parts: Sequence[tuple[Detections, Sequence[Field], Classes]]) -> float:
    """The threshold with the least squared error in parasites per field, and so the best R², on validation splits."""
    scores, gains, parasites = [np.empty(0)], [np.empty(0, np.int64)], 0
    for detections, fields, classes in parts:
        truth = Truth(fields, classes)
        rows = truth.rows_of(detections.image_ids)
        counted = truth.annotated[rows] & truth.is_parasite[detections.categories]
        order = np.flatnonzero(counted)[np.lexsort((-detections.scores[counted], rows[counted]))]
        rows = rows[order]
        already = np.arange(len(rows)) - np.searchsorted(rows, rows)
        true = truth.count_per_field(truth.is_parasite)
        # Counting one more in a field changes its squared error from (already - true)² to (already + 1 - true)².
        gains.append(2 * (true[rows] - already) - 1)
        scores.append(detections.scores[order])
        parasites += true.sum()
    levels, level_of = np.unique(-np.concatenate(scores), return_inverse=True)
    if not len(levels) or not parasites:
        return DEFAULT_THRESHOLD
    best = np.bincount(level_of, np.concatenate(gains)).cumsum().argmax()
    return float(-levels[best : best + 2].mean())  # halfway to the first score that is left out
