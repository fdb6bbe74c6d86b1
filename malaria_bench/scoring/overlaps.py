"""Finds the few pairs of a detection and a true box that touch, without trying every pair."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.errors import InputError

MAX_PAIRS = 30_000_000
_STRIPS_PER_BOX = 8
_DETECTIONS_AT_ONCE = 2**14  # small enough for the processor's cache
_CANDIDATES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Placed:
    """Boxes with their category and the row of their field."""

    rows: Ints
    categories: Ints
    boxes: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Ints) -> "Placed":
        return Placed(self.rows[places], self.categories[places], self.boxes.take(places, axis=0))

    def where(self, keep: Flags) -> "Placed":
        return self if keep.all() else self[np.flatnonzero(keep)]


@dataclass(frozen=True)
class Pairs:
    detections: Ints
    objects: Ints
    iou: Floats  # against a crowd, the share of the detection that it covers, as in COCO
    distance: Floats  # between the centres

    def __getitem__(self, keep: Flags | Ints) -> "Pairs":
        return Pairs(self.detections[keep], self.objects[keep], self.iou[keep], self.distance[keep])


def find_pairs(found: Placed, truth: Placed, crowd: Flags, *, min_iou: float, radii: Floats) -> Pairs:
    """Every pair, of any classes, with at least that IoU or with centres within the true box's radius."""
    x, y, width, height = truth.boxes.T
    across, down = np.maximum(radii - width / 2, 0), np.maximum(radii - height / 2, 0)
    reach = x - across, y - down, x + width + across, y + height + down
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))]
    total = 0
    for detections, objects in _neighbours(found, truth.rows, *reach):
        boxes, true = found.boxes.take(detections, axis=0), truth.boxes.take(objects, axis=0)
        iou = _iou(boxes, true, crowd[objects])
        dx, dy, dw, dh = (boxes - true).T
        distance = np.sqrt((dx + dw / 2) ** 2 + (dy + dh / 2) ** 2)
        keep = np.flatnonzero((iou >= min_iou) | (distance <= radii[objects]))
        parts.append((detections[keep], objects[keep], iou[keep], distance[keep]))
        total += len(keep)
        if total > MAX_PAIRS:
            cause = f"its boxes overlap true ones more than the limit of {MAX_PAIRS:,} times"
            raise InputError("The submission", cause, "Apply non-maximum suppression.")
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _iou(found: Floats, true: Floats, crowd: Flags) -> Floats:
    """In pycocotools' order of operations, so that an IoU exactly on a threshold falls on the same side."""
    (x, y, width, height), (true_x, true_y, true_width, true_height) = found.T, true.T
    across = np.minimum(x + width, true_x + true_width) - np.maximum(x, true_x)
    down = np.minimum(y + height, true_y + true_height) - np.maximum(y, true_y)
    shared, area = across * down, width * height
    union = np.where(crowd, area, area + true_width * true_height - shared)
    return np.divide(shared, union, out=np.zeros(len(found)), where=(across > 0) & (down > 0) & (union > 0))


def _neighbours(
    found: Placed, rows: Ints, lefts: Floats, tops: Floats, rights: Floats, bottoms: Floats
) -> Iterator[tuple[Ints, Ints]]:
    """Batches of (detection, true box) that include every touching pair.

    Each field is cut into upright strips and its true boxes are sorted by the strip of their left edge,
    so that a detection's candidates are one run of that order.
    """
    if not len(rows) or not len(found):
        return
    fields = int(max(rows.max(), found.rows.max())) + 1
    strips = _STRIPS_PER_BOX * len(rows) // fields + 1
    left = lefts.min()
    per_pixel = strips / (lefts.max() - left + 1)

    def strip(field_rows: Ints, x: Floats) -> Ints:
        return field_rows * strips + np.clip((x - left) * per_pixel, 0, strips - 1).astype(np.int64)

    homes = strip(rows, lefts)
    order = np.argsort(homes)
    before = np.concatenate([[0], np.bincount(homes, minlength=fields * strips).cumsum()])
    tops, bottoms = tops[order], bottoms[order]
    widest = np.zeros(fields)
    np.maximum.at(widest, rows, rights - lefts)

    for start in range(0, len(found), _DETECTIONS_AT_ONCE):
        batch = slice(start, start + _DETECTIONS_AT_ONCE)
        field_rows, (x, top, width, height) = found.rows[batch], found.boxes[batch].T.copy()
        bottom = top + height
        first = before[strip(field_rows, x - widest[field_rows])]
        for owners, places in _runs(first, before[strip(field_rows, x + width) + 1] - first):
            touching = np.flatnonzero((tops[places] <= bottom[owners]) & (bottoms[places] >= top[owners]))
            yield start + owners[touching], order[places[touching]]


def _runs(first: Ints, lengths: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Spell out runs of consecutive numbers, a bounded amount at a time, as (which run, number)."""
    ends = lengths.cumsum()
    cuts = np.searchsorted(ends, np.arange(_CANDIDATES_AT_ONCE, ends[-1], _CANDIDATES_AT_ONCE))
    shift = first - ends + lengths
    for start, stop in pairwise(sorted({0, *cuts.tolist(), len(ends)})):
        owners = np.repeat(np.arange(start, stop), lengths[start:stop])
        yield owners, np.arange(ends[start] - lengths[start], ends[stop - 1]) + shift[owners]
