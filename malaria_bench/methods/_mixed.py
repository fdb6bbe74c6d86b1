"""Batches that hold tiles of both domains, for one pass through a detector."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor
from torch.nn import functional

from malaria_bench.core.labels import Objects
from malaria_bench.methods._look import Restyle, measure_restyle
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.settings import Settings
from malaria_bench.training.tiles import Tiles
from malaria_bench.training.working_photo import PADDING

Batch = tuple[Tensor, list[Objects]]


class MixedSettings(Settings, frozen=True, kw_only=True):
    target_share: Annotated[float, Meta(gt=0, lt=1)]  # of a batch
    restyle: bool  # whether the source's tiles get the target's look

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch < 2:
            raise ValueError("`batch` must hold both domains, so at least 2")

    @property
    def target_batch(self) -> int:
        return int(np.clip(round(self.batch * self.target_share), 1, self.batch - 1))


class Domain:
    """Tiles of one domain's photos, which get half of the memory."""

    def __init__(self, job: Job, examples: Sequence[Example], restyle: Restyle | None = None) -> None:
        self.compute, self.restyle = job.compute, restyle
        settings = job.changed(photo_memory_mb=-(-job.settings.photo_memory_mb // 2)).settings
        self.tiles = Tiles(examples, job.scale, settings, job.seed)

    def batch(self, size: int, step: int, rng: np.random.Generator) -> Batch:
        pixels, objects = self.tiles.batch(step, rng, size)
        return self.compute.images(self.restyle(pixels, rng) if self.restyle else pixels), objects


def source_domain(job: Job, settings: MixedSettings) -> Domain:
    return Domain(job, job.labelled, measure_restyle(job) if settings.restyle else None)


def joined(first: Batch, second: Batch) -> Batch:
    """Whole photos of unlike sizes are padded to the right and down."""
    both = first[0], second[0]
    height, width = (max(images.shape[axis] for images in both) for axis in (2, 3))
    padded = [
        functional.pad(images, (0, width - images.shape[3], 0, height - images.shape[2]), value=PADDING[0] / 255)
        for images in both
    ]
    return torch.cat(padded), first[1] + second[1]
