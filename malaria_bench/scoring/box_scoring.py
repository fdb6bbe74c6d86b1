"""Every figure that comes from matching detections to true boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints, sides
from malaria_bench.scoring.errors import Outcomes, confusion, error_counts, judge
from malaria_bench.scoring.intervals import Weights, resampled_ap
from malaria_bench.scoring.matching import AT_50, AT_75, IOU_THRESHOLDS, Match, rank_order
from malaria_bench.scoring.overlaps import Pairs, Placed, find_pairs
from malaria_bench.scoring.precision import RECALLS, Contest, mean_over_classes, ratio
from malaria_bench.scoring.truth import Truth


@dataclass(frozen=True)
class _Matched:
    """A contest with its matching at each of IOU_THRESHOLDS."""

    contest: Contest
    matches: list[Match]

    @cached_property
    def curves(self) -> Floats:
        """(thresholds, recalls)"""
        return np.array([self.contest.precision(matched) for matched in self.matches])


class BoxScoring:
    """One submission's table of overlaps, with detections named by rank, and what follows from it."""

    def __init__(self, found: Placed, scores: Floats, truth: Truth, threshold: float, radius: float | None) -> None:
        self.truth, self.radius = truth, radius
        self.radii = sides(truth.objects.boxes) / 2 if radius is None else np.full(len(truth.objects), radius)
        order = rank_order(found, scores, np.argsort(np.argsort(truth.image_ids)))
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order))
        pairs = find_pairs(found, truth.objects, truth.crowd, min_iou=IOU_THRESHOLDS[0], radii=self.radii)
        self.pairs = Pairs(ranks[pairs.detections], pairs.objects, pairs.iou, pairs.distance)
        self.rows, self.categories = found.rows[order], found.categories[order]
        self.counted = order[: np.count_nonzero(scores >= threshold)]
        self.classes = {
            category: self._match(self.categories == category, truth.objects.categories == category)
            for category in truth.classes.scored
        }
        self.parasites = [self.classes[category] for category in truth.classes.parasites]

    def _match(self, entered: Flags, wanted: Flags) -> _Matched:
        contest = Contest.among(self.pairs, entered, wanted, self.truth.crowd)
        return _Matched(contest, contest.match_by_iou(self.truth.crowd, IOU_THRESHOLDS))

    @cached_property
    def outcomes(self) -> Outcomes:
        parts = [(np.empty(0, np.int64),) * 3]
        for each in self.classes.values():
            ranks, matched = each.contest.detections, each.matches[AT_50]
            parts.append((ranks[matched.hits], matched.objects, ranks[matched.ignored]))
        hits, objects, ignored = map(np.concatenate, zip(*parts, strict=True))
        return judge(self.pairs, hits, objects, ignored, self.categories[: len(self.counted)], self.truth)

    def figures(self, samples: Ints, weights: Weights) -> dict[str, Any]:
        """`samples` has each field's column in `weights`."""
        truth = self.truth
        curves = np.reshape([each.curves for each in self.parasites], (-1, len(IOU_THRESHOLDS), len(RECALLS)))
        by_iou = mean_over_classes(curves.mean(axis=2))
        if len(self.parasites) == 1:
            merged = self.parasites[0]
        else:
            merged = self._match(truth.is_parasite[self.categories], truth.is_parasite[truth.objects.categories])
        return {
            **_three_aps(self.resampled_aps(range(AT_50, len(IOU_THRESHOLDS)), samples, weights)),
            "ap_by_iou": {f"{iou:.2f}": ap for iou, ap in zip(IOU_THRESHOLDS, by_iou, strict=True)},
            "per_class": {
                truth.classes.names[category - 1]: {
                    **_three_aps(each.curves[AT_50:].mean(axis=1)),
                    "objects": len(each.contest.objects),
                    "detections": len(each.contest.detections),
                    "precision": _listed(each.curves[AT_50]),
                }
                for category, each in self.classes.items()
            },
            "precision_recall": {
                "recall": RECALLS.round(2).tolist(),
                "precision": _listed(mean_over_classes(curves[:, AT_50])),
            },
            "merged": _three_aps(merged.curves[AT_50:].mean(axis=1)),
            "centre": self._centre_figures(),
            "errors": error_counts(self.outcomes, self.categories[: len(self.counted)], truth),
            "confusion": confusion(self.outcomes, truth),
        }

    def resampled_aps(self, ious: Sequence[int], samples: Ints, weights: Weights) -> Floats:
        """(ious, weightings): the mean AP of the parasite classes at those places in IOU_THRESHOLDS."""
        resampled = [self._resample(each, ious, samples, weights) for each in self.parasites]
        return mean_over_classes(np.reshape(resampled, (-1, len(ious), len(weights))))

    def _resample(self, matched: _Matched, ious: Sequence[int], samples: Ints, weights: Weights) -> list[Floats]:
        contest = matched.contest
        per_sample = np.bincount(samples[self.truth.objects.rows[contest.objects]], minlength=weights.shape[1])
        objects = (weights @ per_sample.astype(np.float32)).astype(np.float64)
        found_in = samples[self.rows[contest.detections]]
        exact = matched.curves.mean(axis=1)
        return [resampled_ap(matched.matches[iou], exact[iou], found_in, objects, weights) for iou in ious]

    def _centre_figures(self) -> dict[str, Any]:
        aps, hits, tried, objects = [], 0, 0, 0
        for each in self.parasites:
            contest = each.contest
            if len(contest.objects) and not self.radii[contest.objects].any():
                return {"ap": None, "precision": None, "recall": None, "radius": None}  # points, and no --radius
            matched = contest.match_by_distance(self.truth.crowd, self.radii)
            counted = int(np.searchsorted(contest.detections, len(self.counted)))
            aps.append(contest.precision(matched).mean())
            hits += int((matched.hits < counted).sum())
            tried += counted - int((matched.ignored < counted).sum())
            objects += len(contest.objects)
        ap = mean_over_classes(np.array(aps))
        return {"ap": ap, "precision": ratio(hits, tried), "recall": ratio(hits, objects), "radius": self.radius}


def _three_aps(from_50: Floats) -> dict[str, Floats]:
    return {"ap50": from_50[0], "ap75": from_50[AT_75 - AT_50], "ap": from_50.mean(axis=0)}


def _listed(curve: Floats) -> list[float] | None:
    return None if np.isnan(curve[0]) else curve.tolist()
