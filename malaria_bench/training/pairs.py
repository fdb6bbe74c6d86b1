"""Batches of paired views: the same regions under the source's microscope and the target's."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from malaria_bench.core.errors import InputError
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.photo_cache import PhotoCache
from malaria_bench.training.waiting import waiting
from malaria_bench.training.working_photo import pad

PairBatch = Annotated[int, Meta(ge=2, le=4096)]
PairWindow = Annotated[int, Meta(ge=0, le=4096, multiple_of=32)]

MEMORY_SHARE = 0.125  # of `photo_memory_mb`, for each side of the pairs


def check_enough_pairs(pairs: Sequence[tuple[Example, Example]]) -> None:
    if len(pairs) < 2:
        cause = "has only one paired training field, and a paired loss compares a region with another"
        raise InputError(pairs[0][0].dataset, cause, "Raise --budget, or use an unpaired method.")


class Pairs:
    """Views are unaugmented, and as the detector sees them: at its scale, or fitted into `whole_view`.

    With a `window`, a view is the square of that side at the photo's middle, where two views overlap most.
    """

    def __init__(self, job: Job, pairs: Sequence[tuple[Example, Example]], batch: int, window: int) -> None:
        check_enough_pairs(pairs)
        self.count, self.size = len(pairs), min(batch, len(pairs))
        self.sides = [PhotoCache(job, side, MEMORY_SHARE, window) for side in zip(*pairs, strict=True)]

    def batch(self, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Source and target views of one shape. Each row is a different region."""
        chosen = rng.choice(self.count, self.size, replace=False).tolist()
        with waiting():
            views = [view for side in self.sides for view in side.each(chosen)]
            shape = max(view.shape[1] for view in views), max(view.shape[0] for view in views)
            padded = np.stack([pad(view, shape) for view in views])
        return padded[: self.size], padded[self.size :]
