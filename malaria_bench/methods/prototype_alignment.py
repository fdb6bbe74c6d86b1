"""Graph-induced prototype alignment (Xu et al. 2020): each class has its own mean embedding, in both domains."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

from malaria_bench.methods._alignment import AlignmentSettings, Few, best_regions, fit_aligned, new_faster_rcnn
from malaria_bench.models.detector import Detector
from malaria_bench.models.domain_heads import drawn
from malaria_bench.models.faster_rcnn import Look
from malaria_bench.training.job import Job

CROP_EMBEDDING, VECTOR_EMBEDDING = 128, 64


class PrototypeSettings(AlignmentSettings, frozen=True, kw_only=True):
    regions: Few


SETTINGS = PrototypeSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True
DETECTOR = "faster-rcnn"


def prototypes(embeddings: Tensor, chances: Tensor, boxes: Sequence[Tensor]) -> Tensor:
    """(classes, D). A region counts by its (R, classes) chance and its overlap with the `boxes` of its own image."""
    weights = chances * torch.cat([box_iou(own, own).sum(dim=1) for own in boxes])[:, None]
    return weights.T @ embeddings / (weights.sum(dim=0)[:, None] + 1e-6)


def prototype_losses(source: Tensor, target: Tensor) -> Tensor:
    """The pull between a class's two prototypes, and the push between unlike classes within and across domains."""
    every = torch.cat([source, target])
    classes = torch.arange(len(every), device=every.device) % len(source)
    distances = (every[:, None] - every).square().mean(dim=2)[classes[:, None] != classes]
    push = (1 - (distances + 1e-12).sqrt()).relu().pow(4).mean()  # the root's gradient is infinite at 0
    return torch.stack([(source - target).square().mean(), push])


def train(job: Job) -> Detector:
    settings, detector = cast(PrototypeSettings, job.settings), new_faster_rcnn(job)
    of_crops = drawn(nn.Linear(detector.crop_width, CROP_EMBEDDING), 0.01)
    of_vectors = drawn(nn.Linear(detector.dimensions.vector_width, VECTOR_EMBEDDING), 0.01)

    def of_both_stages(look: Look) -> tuple[Tensor, Tensor]:
        regions, boxes, objectness = best_regions(detector, look, settings.regions)
        with torch.autocast(objectness.device.type, enabled=False):
            either = torch.stack([1 - objectness, objectness], dim=1)
            first = prototypes(of_crops(regions.crops.flatten(1).float()), either, boxes)
            return first, prototypes(of_vectors(regions.vectors), regions.logits.softmax(dim=1), boxes)

    def alignment(source: Look, target: Look) -> dict[str, Tensor]:
        first, second = map(prototype_losses, of_both_stages(source), of_both_stages(target))
        pull, push = first + second
        return {"pull": pull, "push": push}

    return fit_aligned(job, detector, nn.ModuleList([of_crops, of_vectors]), alignment)
