"""Measures of whole samples: diagnosis and parasite density."""

from typing import Any

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.scoring.intervals import Weights, resample_weights
from malaria_bench.scoring.precision import ratio
from malaria_bench.scoring.truth import Truth

WHITE_CELLS_PER_MICROLITRE = 8000
LOW_PARASITEMIA = 1000
DENSITY_TOLERANCE = 0.25


def diagnosis_figures(
    truth: Truth, scores: Floats, threshold: float, parasites: Ints | None, resamples: int
) -> dict[str, Any]:
    """From each sample's score and, where there are boxes, the parasites counted in it."""
    known = ~np.isnan(truth.labels)
    weights = resample_weights(known.sum(), resamples)
    positive, scores = truth.labels[known] == 1, scores[known]
    negative, called = ~positive, scores >= threshold
    low = positive & (truth.parasitemia[known] < LOW_PARASITEMIA)
    counted = np.full(len(scores), np.nan) if parasites is None else parasites[known]
    fields = np.bincount(truth.sample_of, minlength=len(known))[known]
    return {
        "positives": int(positive.sum()),
        "negatives": int(negative.sum()),
        "threshold": threshold,
        "auc": _auc(scores, positive, negative, weights),
        "auc_by_count": None if parasites is None else _auc(counted / fields, positive, negative, weights),
        "sensitivity": _mean(called, positive, weights),
        "specificity": _mean(~called, negative, weights),
        "false_positives_per_negative_sample": _mean(counted, negative, weights),
        "low_parasitemia": {
            "positives": int(low.sum()),
            "auc": _auc(scores, low, negative, weights),
            "sensitivity": _mean(called, low, weights),
            "specificity": _mean(~called, negative & low.any(), weights),
        },
        "roc": _roc(scores, positive),
    }


def _mean(values: Floats | Ints | Flags, among: Flags, weights: Weights) -> Floats:
    chosen = weights[:, among].astype(np.float64)
    return ratio(chosen @ values[among], chosen.sum(axis=1))


def roc_auc(scores: Floats, positive: Flags, negative: Flags) -> float | None:
    defined = positive.any() and negative.any()
    return float(_auc(scores, positive, negative, resample_weights(len(scores), 0))[0]) if defined else None


def _auc(scores: Floats, positive: Flags, negative: Flags, weights: Weights) -> Floats:
    """The chance that a positive sample outscores a negative one, a tie counting half."""
    order = np.flatnonzero(negative)[np.argsort(scores[negative])]
    below = np.pad(weights[:, order].cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    beaten = sum(below[:, np.searchsorted(scores[order], scores[positive], side)] for side in ("left", "right")) / 2
    chosen = weights[:, positive]
    return ratio((chosen * beaten).sum(axis=1), chosen.sum(axis=1) * below[:, -1])


def _roc(scores: Floats, positive: Flags) -> dict[str, list[float]] | None:
    if positive.all() or not positive.any():
        return None
    level_of = np.unique(-scores, return_inverse=True)[1] + 1
    false, true = (np.bincount(level_of, among).cumsum() / among.sum() for among in (~positive, positive))
    return {"false_positive_rate": false.tolist(), "true_positive_rate": true.tolist()}


def density_figures(truth: Truth, parasites: Ints, white_cells: Ints, resamples: int) -> dict[str, Any]:
    """From the parasites and white cells counted in each field."""
    recorded = ~np.isnan(truth.parasitemia)
    boxed = _density(truth, truth.count_per_field(truth.is_parasite), truth.count_per_field(truth.is_white_cell))
    true = np.where(recorded, truth.parasitemia, boxed)
    # A density from the true boxes is compared on the fields that have them.
    compared = recorded[truth.sample_of] | truth.annotated
    predicted = _density(truth, parasites * compared, white_cells * compared)

    judged = np.flatnonzero((true > 0) & white_cells.any())
    true, predicted = true[judged], predicted[judged]
    close = abs(predicted - true) <= DENSITY_TOLERANCE * true * (1 + 1e-12)
    weights = resample_weights(len(judged), resamples)
    return {
        "samples": len(judged),
        "within_25_percent": _mean(close, np.ones(len(judged), bool), weights),
        "per_sample": {
            truth.samples[sample]: {"true": true[place], "predicted": predicted[place]}
            for place, sample in enumerate(judged)
        },
    }


def _density(truth: Truth, parasites: Ints, white_cells: Ints) -> Floats:
    return ratio(WHITE_CELLS_PER_MICROLITRE * truth.sum_per_sample(parasites), truth.sum_per_sample(white_cells))
