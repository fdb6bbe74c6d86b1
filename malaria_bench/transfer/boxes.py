"""Moves boxes by a map. Boxes count from the image's corner, so a pixel's centre is at 0.5 for them and 0 for maps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, centres, clip, from_centres, from_corners, mapped_sizes
from malaria_bench.core.labels import Objects
from malaria_bench.transfer.geometry import Size, apply, area, jacobians, overlap

_LEAST_VISIBLE = 0.25  # of a box's area
_WHOLE = 0.99
_THINNEST_STRIP = 0.05  # of the view's side


@dataclass(frozen=True)
class MovedObjects:
    objects: Objects  # those in view, clipped to it
    lost: Flags  # for each source box: it left the view
    cut: Flags  # for each source box: it was kept, but the view's edge cuts it


def move_objects(
    objects: Objects, matrix: Floats, size: Size, locate: Callable[[Floats], Floats] | None = None
) -> MovedObjects:
    """Move boxes into a view of that size. A registration's `locate` places centres better than the matrix."""
    points = centres(objects.boxes) - 0.5
    sizes = mapped_sizes(objects.boxes, objects.crowd, jacobians(matrix, points))
    whole = from_centres((locate(points) if locate else apply(matrix, points)) + 0.5, sizes)
    inside = clip(whole, *size)
    visible = inside[:, 2:].prod(axis=1) / np.maximum(sizes.prod(axis=1), 1e-12)
    kept = visible > np.where(objects.crowd, 0, _LEAST_VISIBLE)
    return MovedObjects(Objects(inside, objects.categories, objects.crowd)[kept], ~kept, kept & (visible < _WHOLE))


def coverage(matrix: Floats, source: Size, target: Size) -> float:
    """The share of the target that the source also shows. Nobody has looked for parasites in the rest."""
    return min(area(overlap(matrix, source, target)) / (target[0] * target[1]), 1.0)


def unseen_regions(matrix: Floats, source: Size, target: Size, classes: int) -> Objects:
    """The strips of the target that lie beyond the source, as crowds of every class, which scoring ignores."""
    shared = overlap(matrix, source, target) + 0.5
    (left, top), (right, bottom) = (shared.min(axis=0), shared.max(axis=0)) if len(shared) else ((0, 0), (0, 0))
    width, height = target
    corners = [[0, 0, width, top], [0, bottom, width, height], [0, top, left, bottom], [right, top, width, bottom]]
    strips = from_corners(np.array(corners, np.float64))
    strips = strips[(strips[:, 2:] > _THINNEST_STRIP * np.array(target)).all(axis=1)]
    categories = np.tile(np.arange(1, classes + 1), len(strips))
    return Objects(np.repeat(strips, classes, axis=0), categories, np.ones(len(categories), bool))
