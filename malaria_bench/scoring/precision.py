"""COCO's 101-point precision, from a matching."""

from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.scoring.matching import Match, match
from malaria_bench.scoring.overlaps import Pairs

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Contest:
    """The detections and true boxes of one class, or of several merged. Ranks count within the contest."""

    detections: Ints  # their ranks among all detections
    objects: Ints  # the true boxes to be found: no crowds
    pairs: Pairs

    @classmethod
    def among(cls, pairs: Pairs, entered: Flags, wanted: Flags, crowd: Flags) -> "Contest":
        pairs = pairs[np.flatnonzero(entered[pairs.detections] & wanted[pairs.objects])]
        detections = np.flatnonzero(entered)
        ranks = np.empty(len(entered), np.int64)
        ranks[detections] = np.arange(len(detections))
        pairs = Pairs(ranks[pairs.detections], pairs.objects, pairs.iou, pairs.distance)
        return cls(detections, np.flatnonzero(wanted & ~crowd), pairs)

    def match_by_iou(self, crowd: Flags, thresholds: Floats) -> list[Match]:
        return match(self.pairs, self.pairs.iou, crowd, thresholds)

    def match_by_distance(self, crowd: Flags, radii: Floats) -> Match:
        """Each detection takes the nearest free true box whose radius reaches it."""
        near = self.pairs.distance <= radii[self.pairs.objects]
        pairs = self.pairs[near | (crowd[self.pairs.objects] & (self.pairs.iou >= 0.5))]
        return match(pairs, -pairs.distance, crowd, np.array([-np.inf]))[0]

    def precision(self, matched: Match) -> Floats:
        """The best precision at or beyond each of RECALLS; NaN where there is nothing to find."""
        if not len(self.objects):
            return np.full(len(RECALLS), np.nan)
        found = np.arange(1.0, len(matched.hits) + 1)
        tried = matched.hits + 1
        if len(matched.ignored):
            tried -= np.searchsorted(matched.ignored, matched.hits)
        # The best between one recall and the next, and then the best from there on.
        starts = np.searchsorted(found / len(self.objects), RECALLS)
        return np.maximum.accumulate(np.maximum.reduceat(np.append(found / tried, 0), starts)[::-1])[::-1]


def mean_over_classes(figures: Floats) -> Floats:
    """The mean along the first axis, leaving out NaN: the classes with nothing to find."""
    return ratio(np.nansum(figures, axis=0), (~np.isnan(figures)).sum(axis=0))


def ratio(above: Floats | Ints | float, below: Floats | Ints | float) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.divide(above, np.where(below, below, np.nan))
