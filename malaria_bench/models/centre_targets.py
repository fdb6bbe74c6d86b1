"""What the `fast` detector should output for a batch of boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from malaria_bench.core.boxes import centres, covers_grid
from malaria_bench.core.labels import Objects

STRIDE = 8
SPREAD = 0.15  # a bump's standard deviation, as a share of the box's side
MIN_BOX_HEAT = 0.1  # cells at least this hot learn the box and the class


class CentreTargets(NamedTuple):
    heat: Tensor  # (N, maps, rows, columns), 1 at the cell nearest each centre
    counted: Tensor  # like `heat`; False inside crowds
    cells: Tensor  # (3, P): image, row and column of the cells that learn a box
    weights: Tensor  # (P,), adding up to 1 per object where objects do not overlap
    boxes: Tensor  # (P, 4): centre x, centre y, width, height
    classes: Tensor  # (P,), from 0
    objects: int


def centre_targets(
    batch: Sequence[Objects], map_of_class: Sequence[int], shape: Sequence[int], device: torch.device
) -> CentreTargets:
    rows, columns = shape
    ys, xs = (np.arange(rows)[:, None] + 0.5) * STRIDE, (np.arange(columns) + 0.5) * STRIDE
    heat = np.zeros((len(batch), max(map_of_class) + 1, rows, columns), np.float32)
    crowded = np.zeros(heat.shape, bool)
    weights = np.zeros((len(batch), rows, columns), np.float32)
    owners = np.zeros((*weights.shape, 5), np.float32)  # box and class
    count = 0
    for image, objects in enumerate(batch):
        crowds, singles = objects[objects.crowd], objects[~objects.crowd]
        for box, category in zip(crowds.boxes, crowds.categories, strict=True):
            crowded[image, map_of_class[category - 1]] |= covers_grid(box, xs, ys)
        for (x, y), size, category in zip(
            centres(singles.boxes), singles.boxes[:, 2:], singles.categories, strict=True
        ):
            across, down = np.maximum(size * SPREAD, STRIDE / 2)
            distance = ((xs - x) / across) ** 2 + ((ys - y) / down) ** 2
            centred_here = 0 <= x < columns * STRIDE and 0 <= y < rows * STRIDE
            bump = np.exp((distance.min() * centred_here - distance) / 2)
            own_map = heat[image, map_of_class[category - 1]]
            np.maximum(own_map, bump, out=own_map)
            if centred_here:
                count += 1
                share = bump * (bump >= MIN_BOX_HEAT) / bump[bump >= MIN_BOX_HEAT].sum()
                won = share > weights[image]
                weights[image][won], owners[image][won] = share[won], (x, y, *size, category - 1)
    cells = np.nonzero(weights)
    counted = ~crowded | (heat >= MIN_BOX_HEAT)
    arrays = (
        heat,
        counted,
        np.stack(cells),
        weights[cells],
        owners[cells][:, :4],
        owners[cells][:, 4].astype(np.int64),
    )
    return CentreTargets._make([*(torch.from_numpy(array).to(device) for array in arrays), count])
