"""What the alignment methods share: each step also shows Faster R-CNN target images, which have no boxes."""

from collections.abc import Callable
from typing import Annotated, cast

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from malaria_bench.methods._mixed import Domain
from malaria_bench.models.faster_rcnn import FasterRCNN, Look, Regions
from malaria_bench.training.job import Job
from malaria_bench.training.loop import fit
from malaria_bench.training.settings import Settings, Weight
from malaria_bench.training.supervised import new_detector

Few = Annotated[int, Meta(ge=1, le=4096)]


class AlignmentSettings(Settings, frozen=True, kw_only=True):
    target_batch: Few
    alignment_weight: Weight


def new_faster_rcnn(job: Job) -> FasterRCNN:
    return cast(FasterRCNN, new_detector(job))


def best_regions(detector: FasterRCNN, look: Look, count: int) -> tuple[Regions, list[Tensor], Tensor]:
    """Each image's best proposals, with their corners by image and their objectness. No true box is among them."""
    boxes, chances = zip(*detector.proposer.propose(look.scan, count), strict=True)
    return detector.examine(look, boxes), list(boxes), torch.cat(chances)


def fit_aligned(
    job: Job, detector: FasterRCNN, heads: nn.Module, alignment: Callable[[Look, Look], dict[str, Tensor]]
) -> FasterRCNN:
    """`alignment` takes the source and the target. `heads` are its layers, and are dropped afterwards."""
    settings = cast(AlignmentSettings, job.settings)
    source, target = Domain(job, job.labelled), Domain(job, job.target)

    def losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        images, objects = source.batch(settings.batch, step, rng)
        looks = detector.look_at_both(images, target.batch(settings.target_batch, step, rng)[0])
        weighted = {name: settings.alignment_weight * loss for name, loss in alignment(*looks).items()}
        return detector.losses_from(looks[0], objects) | weighted

    network = nn.ModuleList([detector, heads])
    fitted, _ = fit(job, "detector", network, losses, steps_per_epoch=source.tiles.steps_per_epoch)
    return cast(FasterRCNN, fitted[0])
