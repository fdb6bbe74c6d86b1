"""The step that most methods share: fit a detector to boxes."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from malaria_bench.core.progress import note
from malaria_bench.models.detector import Detector
from malaria_bench.training.detectors import create_detector
from malaria_bench.training.examples import Example, with_decoys
from malaria_bench.training.gradients import StepLosses
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.stages import WHOLE_RUN, Span
from malaria_bench.training.tiles import Tiles


def new_detector(job: Job, decoys: Sequence[str] = ()) -> Detector:
    torch.manual_seed(job.seed)
    with job.clock.paused():  # a first download of the weights is not training time
        classes = with_decoys(job.classes, decoys)
        return create_detector(job.settings, classes, job.scale, pretrained=job.settings.pretrained)


def fit_boxes(
    job: Job,
    name: str,
    detector: Detector,
    examples: Sequence[Example],
    *,
    span: Span = WHOLE_RUN,
    heads_only: bool = False,
    extra: StepLosses | None = None,
    beside: nn.Module | None = None,
) -> Detector:
    """`extra` adds a method's own losses to each step. `beside` holds their layers, for training only."""
    tiles = Tiles(examples, job.scale, job.settings, job.seed)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        pixels, objects = tiles.batch(step, rng)
        return detector.losses(job.compute.images(pixels), objects) | (extra(step, rng) if extra else {})

    part = detector.heads() if heads_only else None
    network = nn.ModuleList([detector, beside]) if beside else detector
    fitted, steps = fit(job, name, network, losses, span=span, steps_per_epoch=tiles.steps_per_epoch, part=part)
    job.log(stage=name, photos_reached=tiles.reached(steps), photos=len(examples))
    if tiles.reached(steps) < len(examples):
        note(f"The run was too short for its data: it reached {tiles.reached(steps):,} of {len(examples):,} photos.")
    return fitted if isinstance(fitted, Detector) else cast(Detector, fitted[0])
