"""Box geometry. A box is (x, y, width, height) in pixels unless its name says `corners`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def to_corners(boxes: Floats) -> Floats:
    """(N, 4) boxes -> (N, 4) x0, y0, x1, y1."""
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def from_corners(corners: Floats) -> Floats:
    return np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], axis=1)


def centres(boxes: Floats) -> Floats:
    return boxes[:, :2] + boxes[:, 2:] / 2


def from_centres(points: Floats, sizes: Floats) -> Floats:
    """(N, 2) centres and (N, 2) widths and heights -> (N, 4) boxes."""
    return np.concatenate([points - sizes / 2, sizes], axis=1)


def sides(boxes: Floats) -> Floats:
    """The side of the square with each box's area."""
    return np.sqrt(boxes[:, 2] * boxes[:, 3])


def mapped_sizes(boxes: Floats, crowd: Flags, linear: Floats) -> Floats:
    """(N, 2) widths and heights under a 2×2 map, or under one map for each box.

    A cell is taken for the ellipse inside its box, so a round one keeps its size under rotation. A crowd is a region,
    and its new box holds all of it.
    """
    reach = linear * boxes[:, None, 2:]
    return np.where(crowd[:, None], np.abs(reach).sum(axis=2), np.linalg.norm(reach, axis=2))


def covers_grid(box: Floats, xs: Floats, ys: Floats) -> Flags:
    """(rows, columns): which points lie in one box, for a row of `xs` and a column of `ys`."""
    left, top, width, height = box
    return ((left <= xs) & (xs <= left + width)) & ((top <= ys) & (ys <= top + height))


def stretched(boxes: Floats, old: Sequence[int], new: Sequence[int]) -> Floats:
    """Boxes or corners, once their photo is resized from one (width, height) to another."""
    return boxes * np.tile(np.divide(new, old), 2)


def clip(boxes: Floats, width: float, height: float) -> Floats:
    return from_corners(np.clip(to_corners(boxes), 0, [width, height, width, height]))
