"""The bootstrap over samples.

A figure is computed for many weightings of the samples at once, as an array: its first element is the figure itself
(every weight 1) and the rest are its resamples.
"""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats, Ints
from malaria_bench.scoring.matching import Match
from malaria_bench.scoring.precision import RECALLS

RESAMPLES = 1000
SEED = 0
Weights = NDArray[np.float32]
Intervals = Literal["all", "ap50", "none"]  # which figures to resample, since that is much of the work

# How many points stand for a long curve. With few samples a resample may hold a small share of them, and needs more.
_STEPS = 192
_STEPS_TIMES_SAMPLES = 30_000


def resample_weights(samples: int, resamples: int) -> Weights:
    """(1 + resamples, samples): how often each sample is drawn. One sample alone gives no resamples."""
    return _drawn_weights(samples, resamples) if samples > 1 and resamples else np.ones((1, samples), np.float32)


@lru_cache(maxsize=2)
def _drawn_weights(samples: int, resamples: int) -> Weights:
    weights = np.ones((1 + resamples, samples), np.float32)
    random = np.random.RandomState(SEED)  # the one stream that numpy promises never to change
    for block in np.array_split(weights[1:], 10):
        drawn = random.randint(samples, size=block.shape, dtype=np.int64) + samples * np.arange(len(block))[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    weights.flags.writeable = False
    return weights


def interval(figure: Floats) -> list[float] | None:
    """The central 95% of the resamples in which the figure is defined."""
    resampled = np.sort(figure[1:][~np.isnan(figure[1:])])
    if np.isnan(figure[0]) or not len(resampled):
        return None
    return np.interp(np.array([0.025, 0.975]) * (len(resampled) - 1), np.arange(len(resampled)), resampled).tolist()


def resampled_ap(matched: Match, exact: float, samples: Ints, objects: Floats, weights: Weights) -> Floats:
    """AP under each weighting, given its `exact` value on the samples as they are.

    `samples` has the sample of each of the contest's detections, and `objects` the true boxes under each weighting.
    """
    if not len(matched.hits) or len(weights) == 1:
        return np.where(objects > 0, exact, np.nan)
    ends = _steps(matched.hits, weights.shape[1]) + 1
    cells = np.repeat(np.arange(len(ends)) * weights.shape[1], np.diff(ends, prepend=0))
    cells += samples[: ends[-1]]

    def per_step(chosen: Ints) -> Weights:
        counts = np.bincount(chosen, minlength=len(ends) * weights.shape[1])
        return counts.reshape(len(ends), -1).cumsum(axis=0).astype(np.float32)

    # (steps, weightings). Counts are whole numbers, so single precision adds them exactly.
    found = per_step(cells[matched.hits]) @ weights.T
    precision = (per_step(cells) - per_step(cells[matched.ignored[matched.ignored < ends[-1]]])) @ weights.T
    np.divide(found, np.maximum(precision, 1, out=precision), out=precision)
    for step in range(len(ends) - 1, 0, -1):
        np.maximum(precision[step - 1], precision[step], out=precision[step - 1])

    # Each step's precision stands for the recalls that it is the first to reach.
    reached = _recalls_reached(found, np.maximum(objects, 1))
    ap = (precision[0] * reached[0] + np.einsum("sw,sw->w", precision[1:], np.diff(reached, axis=0))) / len(RECALLS)
    # Steps read the curve slightly low, by nearly the same amount in every resample.
    ap = np.clip(ap + exact - ap[0], 0, 1)
    ap[0] = exact
    return np.where(objects > 0, ap, np.nan)


def _steps(hits: Ints, samples: int) -> Ints:
    """The hits at which a long curve is read: evenly along its length, and closely at the top, where it is jagged."""
    count = max(_STEPS, _STEPS_TIMES_SAMPLES // max(samples, 20))
    if len(hits) <= count:
        return hits
    found = np.arange(1, len(hits) + 1)
    fall = -np.maximum.accumulate((found / (hits + 1))[::-1])[::-1]
    length = found / len(hits) + fall + np.log(found) / 25
    chosen = np.searchsorted(length, np.linspace(length[0], length[-1], count))
    return hits[chosen[np.diff(chosen, prepend=-1) > 0]]


def _recalls_reached(found: Weights, objects: Floats) -> Floats:
    """How many of RECALLS are at most found / objects."""
    recall = found / objects
    nearest = (recall * (len(RECALLS) - 1) + 0.5).astype(np.intp)
    return np.add(nearest, RECALLS[nearest] <= recall, dtype=np.float64)
