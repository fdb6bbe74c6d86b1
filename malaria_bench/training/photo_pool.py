"""Which photos a step may draw on. A dataset larger than `photo_memory_mb` passes through that pool in turn."""

import math
from collections.abc import Sequence

import numpy as np

from malaria_bench.core.boxes import Ints
from malaria_bench.training.settings import Settings

FIRST_PHOTOS = 16
PHOTOS_PER_STEP = 4  # while the pool fills, so that training starts at once
FILLING_STEPS = 400  # where more photos follow, lest the first steps do little but wait for large ones
FEWEST_SWAPS = 0.5  # per step, where the photos do not all fit


class PhotoPool:
    def __init__(self, shapes: Sequence[tuple[int, int]], settings: Settings) -> None:
        areas = np.prod(shapes, axis=1)
        self.photos = len(shapes)
        self.capacity = min(self.photos, max(1, int(settings.photo_memory_mb * 2**20 / (3 * areas.mean()))))
        views = self.photos if settings.whole_view else float(np.maximum(1, areas / settings.tile**2).sum())
        self.steps_per_epoch = views / settings.batch
        self.swaps, self.growth = 0.0, float(PHOTOS_PER_STEP)
        if self.capacity < self.photos:
            # An epoch reaches every photo. Under a limit of steps or time, decoding must leave time to learn.
            length = math.inf if settings.steps or settings.max_time else self.steps_per_epoch
            self.swaps = max(FEWEST_SWAPS, (self.photos - self.capacity) / length)
            self.growth = max(min(PHOTOS_PER_STEP, self.capacity / FILLING_STEPS), self.capacity / length)

    def at(self, step: int) -> Ints:
        size = min(self.capacity, FIRST_PHOTOS + int(self.growth * step))
        return (int(step * self.swaps) + np.arange(size)) % self.photos

    def reached(self, steps: int) -> int:
        """How many photos have been in the pool after that many steps."""
        return min(self.photos, int(steps * self.swaps) + len(self.at(steps)))
