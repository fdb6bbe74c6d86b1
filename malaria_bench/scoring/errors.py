"""What became of each detection and each true box, at the count threshold and IoU 0.5."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from malaria_bench.core.boxes import Flags, Ints
from malaria_bench.scoring.matching import IOU_THRESHOLDS, match
from malaria_bench.scoring.overlaps import Pairs
from malaria_bench.scoring.truth import Truth


class Outcome(IntEnum):
    """Where several apply to a detection, the last one here is its outcome."""

    BACKGROUND = 0
    POORLY_PLACED = 1
    WRONG_CLASS = 2
    DUPLICATE = 3
    IGNORED = 4
    HIT = 5


@dataclass(frozen=True)
class Outcomes:
    of_detections: Ints  # an Outcome for each detection that reaches the threshold, by rank
    found: Flags  # for each true box
    taken_for: Ints  # for each true box, the class of the detection that took it, right or wrong; 0 if none did


def judge(pairs: Pairs, hits: Ints, hit_objects: Ints, ignored: Ints, categories: Ints, truth: Truth) -> Outcomes:
    """`categories` are those of the detections that reach the threshold, which are the first in rank."""
    counted = len(categories)
    pairs = pairs[np.flatnonzero((pairs.detections < counted) & ~truth.crowd[pairs.objects])]
    same_class = categories[pairs.detections] == truth.objects.categories[pairs.objects]
    well_placed = pairs.iou >= 0.5
    hits, hit_objects = hits[hits < counted], hit_objects[hits < counted]

    outcomes = np.full(counted, Outcome.BACKGROUND.value)
    outcomes[pairs.detections[pairs.iou >= IOU_THRESHOLDS[0]]] = Outcome.POORLY_PLACED
    outcomes[pairs.detections[well_placed & ~same_class]] = Outcome.WRONG_CLASS
    outcomes[pairs.detections[well_placed & same_class]] = Outcome.DUPLICATE
    outcomes[ignored[ignored < counted]] = Outcome.IGNORED
    outcomes[hits] = Outcome.HIT

    taken_for = np.zeros(len(truth.objects), np.int64)
    taken_for[hit_objects] = categories[hits]
    found = taken_for > 0
    spare = pairs[~same_class & ~found[pairs.objects] & (outcomes[pairs.detections] < Outcome.IGNORED)]
    (confused,) = match(spare, spare.iou, truth.crowd, np.array([0.5]))
    taken_for[confused.objects] = categories[confused.hits]
    return Outcomes(outcomes, found, taken_for)


def error_counts(outcomes: Outcomes, categories: Ints, truth: Truth) -> dict[str, int]:
    """The breakdown over the parasite classes."""
    counts = np.bincount(outcomes.of_detections[truth.is_parasite[categories]], minlength=len(Outcome)).tolist()
    missed = truth.is_parasite[truth.objects.categories] & ~truth.crowd & ~outcomes.found
    kinds = Outcome.BACKGROUND, Outcome.WRONG_CLASS, Outcome.POORLY_PLACED, Outcome.DUPLICATE
    return {"hits": counts[Outcome.HIT], "missed": int(missed.sum())} | {
        kind.name.lower(): counts[kind] for kind in kinds
    }


def confusion(outcomes: Outcomes, truth: Truth) -> dict[str, dict[str, int]]:
    """True class -> the class that its boxes were taken for, or "missed"."""
    names, scored = ("missed", *truth.classes.names), truth.classes.scored
    cells = (truth.objects.categories * len(names) + outcomes.taken_for)[~truth.crowd]
    table = np.bincount(cells, minlength=len(names) ** 2).reshape(len(names), -1).tolist()
    return {names[true]: {names[taken]: table[true][taken] for taken in (*scored, 0)} for true in scored}
