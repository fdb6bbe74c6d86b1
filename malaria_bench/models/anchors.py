"""Reference boxes on the cells of feature maps, sized from the parasites."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Shapes = list[list[tuple[float, float]]]  # per level, each anchor's width and height


class Anchors(NamedTuple):
    """In the order level, row, column, shape."""

    corners: Tensor  # (A, 4)
    centres: Tensor  # (A, 2), exact, so that a point on the edge of two cells lies in one of them
    strides: Tensor  # (A,)

    def select(self, rows: Tensor) -> "Anchors":
        return Anchors._make(column[rows] for column in self)


def centres_of(corners: Tensor) -> Tensor:
    return (corners[..., :2] + corners[..., 2:]) / 2


def sizes_of(corners: Tensor) -> Tensor:
    return corners[..., 2:] - corners[..., :2]


def ladder(smallest: float, per_octave: int, strides: Sequence[int], ratios: Sequence[float] = (1,)) -> Shapes:
    """Three sides a level, `per_octave` to each doubling. None is under the finest stride, so every box meets one."""
    sides = [max(smallest, strides[0]) * 2 ** (rung / per_octave) for rung in range(3 * len(strides))]
    return [
        [(side / math.sqrt(ratio), side * math.sqrt(ratio)) for side in sides[first : first + 3] for ratio in ratios]
        for first in range(0, len(sides), 3)
    ]


def lay_out(shapes: Shapes, strides: Sequence[int], maps: Sequence[Tensor]) -> Anchors:
    """In float32. torchvision's generator takes the maps' type, and bfloat16 is 4 px coarse from 512 on."""
    levels = []
    for level, stride, features in zip(shapes, strides, maps, strict=True):
        ys, xs = ((torch.arange(cells, device=features.device) + 0.5) * stride for cells in features.shape[2:])
        middles = torch.cartesian_prod(ys, xs).flip(1).repeat_interleave(len(level), dim=0)
        half = middles.new_tensor(level).repeat(len(ys) * len(xs), 1) / 2
        corners = torch.cat([middles - half, middles + half], dim=1)
        levels.append((corners, middles, middles.new_full((len(middles),), stride)))
    return Anchors._make(torch.cat(column) for column in zip(*levels, strict=True))
