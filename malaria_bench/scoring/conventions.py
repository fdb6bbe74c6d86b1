"""Tells a submission in the wrong convention from one that is merely bad.

A low score is never the evidence. A file is refused when its numbers cannot mean what they should, or when another
reading of the same numbers lands on the true boxes and this one does not.
"""

from dataclasses import replace

import numpy as np

from malaria_bench.core.boxes import Floats, Ints, centres, from_centres, from_corners
from malaria_bench.core.errors import InputError
from malaria_bench.scoring.matching import match
from malaria_bench.scoring.overlaps import Placed, find_pairs
from malaria_bench.scoring.truth import Truth

_TRIED = 1000  # the most confident detections stand for the rest
_ENOUGH = 5  # fewer boxes than this agree by chance too often


def check_conventions(
    where: object, found: Placed, scores: Floats, truth: Truth, *, yolo: bool, numbered_classes: bool
) -> list[str]:
    """Raise for a convention that is surely wrong, and return a warning for one that only may be."""
    if not len(found):
        return []
    best = np.argpartition(-scores, min(_TRIED, len(scores)) - 1)[:_TRIED]
    tried = found[best]
    detections, objects = _landings(tried, truth)
    if yolo:
        _check_score_is_last(where, tried, scores[best], truth, len(objects))
    else:
        _check_pixels(where, found.boxes, tried, truth)
        _check_not_corners(where, found.boxes, tried, truth, len(objects))
    if numbered_classes:
        _check_class_numbers(
            where, found.categories, tried.categories[detections], truth.objects.categories[objects], truth
        )

    # A detector that is always half a box out looks the same, so these are scored as written.
    readings = {
        "x and y were the box's centre": from_centres(tried.boxes[:, :2], tried.boxes[:, 2:]),
        "x and y were swapped": tried.boxes[:, [1, 0, 3, 2]],
    }
    return [
        f"Far more boxes would fit the truth if {reading}. They were scored as written."
        for reading, boxes in readings.items()
        if 4 * len(objects) < len(tried) and _lands_better(replace(tried, boxes=boxes), truth, len(objects))
    ]


def _landings(found: Placed, truth: Truth, iou: float = 0.5) -> tuple[Ints, Ints]:
    """The detections that land on a true box of any class, and those boxes."""
    pairs = find_pairs(found, truth.objects, truth.crowd, min_iou=iou, radii=np.zeros(len(truth.objects)))
    (matched,) = match(pairs, pairs.iou, truth.crowd, np.array([iou]))
    return matched.hits, matched.objects


def _lands_better(reread: Placed, truth: Truth, landed: int) -> bool:
    """Whether the other reading finds far more, or, in a file too small to tell that way, fits almost exactly."""
    most = min(len(reread), len(truth.objects))
    if len(_landings(reread, truth)[0]) >= max(_ENOUGH, 3 * landed, most / 20):
        return True
    return not landed and len(_landings(reread, truth, 0.9)[0]) >= max(1, most / 2)


def _check_pixels(where: object, boxes: Floats, tried: Placed, truth: Truth) -> None:
    def look_like_shares(boxes: Floats) -> bool:
        return bool(len(boxes) and abs(boxes).max() <= 1.5 and (boxes % 1).any())

    if look_like_shares(tried.boxes) and look_like_shares(boxes) and not look_like_shares(truth.objects.boxes):
        fix = "Give pixels: multiply x and width by the photo's width, and y and height by its height."
        raise InputError(where, "has normalised coordinates, from 0 to 1", fix)


def _check_not_corners(where: object, boxes: Floats, tried: Placed, truth: Truth, landed: int) -> None:
    if (tried.boxes[:, 2:] < tried.boxes[:, :2]).any() or (boxes[:, 2:] < boxes[:, :2]).any():
        return
    sizes = truth.sizes[tried.rows]
    spills = (tried.boxes[:, :2] + tried.boxes[:, 2:] > 1.05 * sizes).any(axis=1) & sizes.all(axis=1)
    only_fit_as_corners = spills.mean() > 0.25 and (tried.boxes[:, 2:] <= 1.05 * sizes).all()
    varied = len(set(map(tuple, tried.boxes[:, 2:].tolist()))) >= 4 * _ENOUGH
    if (only_fit_as_corners and varied) or _lands_better(
        replace(tried, boxes=from_corners(tried.boxes)), truth, landed
    ):
        fix = "Write width = x2 - x1 and height = y2 - y1, or name the columns xmin, ymin, xmax, ymax."
        raise InputError(where, "has corners (x1, y1, x2, y2) where x, y, width, height belong", fix)


def _check_score_is_last(where: object, tried: Placed, scores: Floats, truth: Truth, landed: int) -> None:
    sizes = np.tile(truth.sizes[tried.rows], 2)
    written = np.column_stack([centres(tried.boxes), tried.boxes[:, 2:]]) / sizes
    shifted = np.column_stack([written[:, 1:], scores]) * sizes
    if _lands_better(replace(tried, boxes=from_centres(shifted[:, :2], shifted[:, 2:])), truth, landed):
        raise InputError(where, "has the score before the box", "Write each line as `class cx cy w h score`.")


def _check_class_numbers(where: object, every: Ints, given: Ints, true: Ints, truth: Truth) -> None:
    """`given` and `true` are the classes of the detections that land on a true box, and of those boxes."""
    if len(given) < _ENOUGH or (given == true).mean() > 0.1:
        return
    # A detector that calls everything one class is right now and then, unless the number is wrong.
    one_class = every.min() == every.max()
    if one_class and (given == true).any():
        return
    for shift, word in (-1, "high"), (1, "low"):
        possible = every.min() + shift >= 1 and every.max() + shift <= len(truth.classes.names)
        if possible and (given + shift == true).mean() >= (0.95 if one_class else 0.7):
            cause = f"has class ids that are off by one: the boxes fit, but their ids are one too {word}"
            raise InputError(where, cause, f"Add {shift} to them, or give the classes by name.")
