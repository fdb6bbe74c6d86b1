"""Tells a submission in the wrong convention from one that is merely bad.

A low score is never the evidence. A file is refused when its numbers cannot mean what they should, or when another
reading of the same numbers lands on the true boxes and this one does not.
"""

from dataclasses import replace

import numpy as np

from malaria_bench.core.boxes import Floats, Ints, centres, from_centres, from_corners
from malaria_bench.core.errors import InputError
from malaria_bench.scoring.matching import match
from malaria_bench.scoring.naming import FieldIndex
from malaria_bench.scoring.overlaps import Placed, find_pairs
from malaria_bench.scoring.truth import Truth

_TRIED = 1000  # the most confident detections stand for the rest
_ENOUGH = 5  # fewer boxes than this agree by chance too often
_PLENTY = 20
_MOSTLY, _NEARLY_ALL = 0.7, 0.9
_AS_COCO = "Write x, y, width, height, from the top left corner, or name the columns xmin, ymin, xmax, ymax."


def check_conventions(
    where: object, found: Placed, scores: Floats, truth: Truth, *, yolo: bool, numbered_classes: bool
) -> list[str]:
    """Raise for a convention that is surely wrong, and return a warning for one that only may be."""
    if not len(found):
        return []
    best = np.argpartition(-scores, min(_TRIED, len(scores)) - 1)[:_TRIED]
    tried = found[best]
    detections, objects = _landings(tried, truth)
    warnings = []
    if yolo:
        _check_score_is_last(where, tried, scores[best], truth, len(objects))
    else:
        _check_pixels(where, tried, truth)
    if 4 * len(objects) < len(tried):
        _check_ids_are_not_stems(where, tried, truth, len(objects))
        warnings = _check_other_readings(where, tried, truth, len(objects))
    if not yolo:
        _check_not_corners(where, tried, truth, len(objects))
    if numbered_classes:
        given, true = tried.categories[detections], truth.objects.categories[objects]
        _check_class_numbers(where, found.categories, given, true, truth)
        warnings += _swapped_classes(given, true, truth)
    most = min(truth.annotated[tried.rows].sum(), len(truth.objects))
    if not warnings and most >= _PLENTY and 20 * len(objects) < most:
        warnings.append(
            "Almost none of the most confident boxes fits a true one. If that is a surprise, "
            "check that they are at the photo's own size, and that the image ids are this data's."
        )
    return warnings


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


def _check_pixels(where: object, tried: Placed, truth: Truth) -> None:
    def look_like_shares(boxes: Floats) -> bool:
        small = boxes[(abs(boxes) <= 1.5).all(axis=1)]
        return bool(len(small) >= _NEARLY_ALL * len(boxes) and (small % 1).any())

    if look_like_shares(tried.boxes) and not look_like_shares(truth.objects.boxes):
        fix = "Give pixels: multiply x and width by the photo's width, and y and height by its height."
        raise InputError(where, "has normalised coordinates, from 0 to 1", fix)


def _as_corners(tried: Placed, order: list[int]) -> Placed | None:
    """The boxes, if their numbers in that order can be x1, y1, x2, y2."""
    boxes = from_corners(tried.boxes[:, order])
    possible = (boxes[:, 2] >= 0) & (boxes[:, 3] >= 0)
    return replace(tried, boxes=boxes).where(possible) if possible.mean() >= _NEARLY_ALL else None


def _check_not_corners(where: object, tried: Placed, truth: Truth, landed: int) -> None:
    orders = {"x1, y1, x2, y2": [0, 1, 2, 3], "y1, x1, y2, x2": [1, 0, 3, 2], "x1, x2, y1, y2": [0, 2, 1, 3]}
    readings = {name: reread for name, order in orders.items() if (reread := _as_corners(tried, order))}
    fitting = [name for name, reread in readings.items() if _lands_better(reread, truth, landed)]
    if "x1, y1, x2, y2" in readings and _only_fit_as_corners(tried, truth):
        fitting.append("x1, y1, x2, y2")
    if fitting:
        fix = "Write x1, y1, width = x2 - x1 and height = y2 - y1, or name the columns xmin, ymin, xmax, ymax."
        raise InputError(where, f"has corners ({fitting[0]}) where x, y, width, height belong", fix)


def _only_fit_as_corners(tried: Placed, truth: Truth) -> bool:
    sizes = 1.05 * truth.sizes[tried.rows]
    spills = (tried.boxes[:, :2] + tried.boxes[:, 2:] > sizes).any(axis=1) & sizes.all(axis=1)
    varied = len(set(map(tuple, tried.boxes[:, 2:].tolist()))) >= _PLENTY
    return bool(varied and spills.mean() > 0.25 and (tried.boxes[:, 2:] <= sizes).all())


def _check_ids_are_not_stems(where: object, tried: Placed, truth: Truth, landed: int) -> None:
    rows = FieldIndex(truth).ids_as_stems()[tried.rows]
    if len(_landings(replace(tried, rows=rows).where(rows >= 0), truth)[0]) >= max(_PLENTY, 3 * landed):
        cause = "has image ids that are the numbers in the photos' file names, and the data gives those ids to others"
        raise InputError(where, cause, "Rename the column to `file_name`, or give the data's own ids.")


def _check_other_readings(where: object, tried: Placed, truth: Truth, landed: int) -> list[str]:
    """A bad detector can mimic these on a few boxes, or on boxes of one size. Those are scored, with a warning."""
    centred = from_centres(tried.boxes[:, :2], tried.boxes[:, 2:])
    readings = {
        "each box's centre where its top left corner belongs": centred,
        "x and y swapped": tried.boxes[:, [1, 0, 3, 2]],
    }
    warnings = []
    for fault, boxes in readings.items():
        if not _lands_better(reread := replace(tried, boxes=boxes), truth, landed):
            continue
        hits, objects = _landings(reread, truth)
        if len(hits) >= _PLENTY and (
            boxes is not centred or _are_centres(tried.boxes[hits], truth.objects.boxes[objects])
        ):
            evidence = f"read that way, {len(hits):,} of its best boxes fit the truth, and as written {landed:,}"
            raise InputError(where, f"has {fault}: {evidence}", _AS_COCO)
        warnings.append(f"It may have {fault}: far more boxes would fit the truth. They were scored as written.")
    return warnings


def _are_centres(written: Floats, true: Floats) -> bool:
    """Whether each box is out by half of its own size, which no one shift of them all explains as well."""
    as_centres, as_written = written[:, :2] - centres(true), centres(written) - centres(true)
    shifted = as_written - np.median(as_written, axis=0)
    unbiased = (abs(np.median(as_centres / true[:, 2:], axis=0)) < 0.075).all()
    return bool(unbiased and abs(as_centres).mean() < abs(shifted).mean() - 1e-6)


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
        if possible and (given + shift == true).mean() >= (0.95 if one_class else _MOSTLY):
            cause = f"has class ids that are off by one: the boxes fit, but their ids are one too {word}"
            raise InputError(where, cause, f"Add {shift} to them, or give the classes by name.")


def _swapped_classes(given: Ints, true: Ints, truth: Truth) -> list[str]:
    """Where each number nearly always lands on a class of its own, but two or more on another than theirs."""
    landed = {each: np.bincount(true[given == each]) for each in np.flatnonzero(np.bincount(given) >= _ENOUGH).tolist()}
    meant = {each: int(counts.argmax()) for each, counts in landed.items() if counts.max() >= _MOSTLY * counts.sum()}
    moved = {each: other for each, other in meant.items() if each != other}
    if len(moved) < 2 or len(set(meant.values())) < len(meant):
        return []
    names = truth.classes.names
    seen = "; ".join(f"{names[each - 1]} on {names[other - 1]}" for each, other in moved.items())
    return [f"The classes seem to be numbered in another order ({seen}). Map their numbers with --classes."]
