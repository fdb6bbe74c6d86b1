"""COCO's greedy matching, done on one sparse table of overlaps."""

from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.scoring.overlaps import Pairs, Placed

# The last ten are built as pycocotools builds them, to the last bit.
IOU_THRESHOLDS = np.concatenate([np.arange(10, 50, 5) / 100, np.linspace(0.5, 0.95, 10)])
AT_50, AT_75 = 8, 13


@dataclass(frozen=True)
class Match:
    """Who found what under one rule. Detections are named by rank, and listed in rank order."""

    hits: Ints
    objects: Ints  # the true box of each hit
    ignored: Ints  # not hits, but inside a crowd


def rank_order(found: Placed, scores: Floats, field_order: Ints) -> Ints:
    """The detections from best to worst. Ties go by image, then box, then class, so that row order never matters."""
    order = np.argsort(-scores)
    places, groups = _tied(np.arange(len(order)), scores[order])
    # One integer sort settles nearly every tie; the slow many-key sort gets what is left.
    keys = groups * len(field_order) + field_order[found.rows[order[places]]]
    by_image = np.argsort(keys)
    order[places] = order[places[by_image]]
    places, groups = _tied(places, keys[by_image])
    tied = found[order[places]]
    order[places] = order[places[np.lexsort((tied.categories, *tied.boxes.T[::-1], groups))]]
    return order


def _tied(places: Ints, sorted_keys: Floats | Ints) -> tuple[Ints, Ints]:
    """The places that are part of a tie, and a rising number for each tie."""
    leads = _leads(sorted_keys)
    within = np.flatnonzero(~(leads & np.roll(leads, -1)))
    return places[within], leads[within].cumsum()


def _leads(sorted_keys: Floats | Ints) -> Flags:
    """The first of each run of equal keys."""
    leads = np.ones(len(sorted_keys), bool)
    leads[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return leads


def _claim(detections: Ints, objects: Ints) -> Ints:
    """Which pairs are taken, going down the list and taking each whose two ends are still free.

    The list is sorted by detection. A pair that is the first of both its ends is certain to be taken,
    so each round takes all of those at once.
    """
    taken = np.zeros(len(detections), bool)
    live = np.arange(len(detections))
    first_of_object = np.empty(objects.max(initial=0) + 1, np.int64)
    object_taken = np.zeros(len(first_of_object), bool)
    while len(live):
        first_of_object[objects] = len(taken)
        np.minimum.at(first_of_object, objects, live)
        leads = _leads(detections)
        wins = leads & (first_of_object[objects] == live)
        taken[live[wins]] = object_taken[objects[wins]] = True
        free = ~(object_taken[objects] | wins[leads][leads.cumsum() - 1])
        live, detections, objects = live[free], detections[free], objects[free]
    return np.flatnonzero(taken)


def _by_preference(pairs: Pairs, quality: Floats) -> Ints:
    """The order in which pairs are offered: by the detection's rank, then the best fit, then the later true box."""
    order = np.argsort(pairs.detections)
    places, groups = _tied(np.arange(len(order)), pairs.detections[order])
    rivals = order[places]
    order[places] = rivals[np.lexsort((-pairs.objects[rivals], -quality[rivals], groups))]
    return order


def match(pairs: Pairs, quality: Floats, crowd: Flags, thresholds: Floats) -> list[Match]:
    """The matching at each least `quality`, among pairs that may match."""
    order = _by_preference(pairs, quality)
    detections, objects, quality = pairs.detections[order], pairs.objects[order], quality[order]
    in_crowd = crowd[objects]
    covered, coverage = detections[in_crowd], quality[in_crowd]
    detections, objects, quality = detections[~in_crowd], objects[~in_crowd], quality[~in_crowd]
    # Most pairs share neither end with another, and need no contest.
    contested = np.bincount(objects)[objects] > 1
    contested[_tied(np.arange(len(detections)), detections)[0]] = True
    uncontested, rivals = ~contested, np.flatnonzero(contested)

    matches = []
    for threshold in thresholds:
        good = quality >= threshold
        entrants = rivals[good[rivals]]
        good &= uncontested
        good[entrants[_claim(detections[entrants], objects[entrants])]] = True
        taken = np.flatnonzero(good)
        hits, ignored = detections[taken], covered[coverage >= threshold]
        ignored = ignored[_leads(ignored)]
        matches.append(Match(hits, objects[taken], ignored[~np.isin(ignored, hits)] if len(ignored) else ignored))
    return matches
