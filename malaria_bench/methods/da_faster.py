"""Domain Adaptive Faster R-CNN (Chen et al. 2018): neither a position nor a region may give its domain away."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from malaria_bench.methods._alignment import AlignmentSettings, Few, best_regions, fit_aligned, new_faster_rcnn
from malaria_bench.models.detector import Detector
from malaria_bench.models.domain_heads import ImageAndInstanceHeads
from malaria_bench.models.faster_rcnn import Look, Regions
from malaria_bench.training.job import Job
from malaria_bench.training.settings import Weight


class DaFasterSettings(AlignmentSettings, frozen=True, kw_only=True):
    regions: Few
    reversal: Weight
    consistency_weight: Weight


SETTINGS = DaFasterSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True
DETECTOR = "faster-rcnn"


def domain_losses(
    heads: ImageAndInstanceHeads, maps: Sequence[Tensor], regions: Regions, is_source: bool, reversal: float
) -> Tensor:
    """The image, instance and consistency losses of one domain's batch."""

    def entropy(logits: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_source))

    levels, instances = heads(maps, regions.vectors, -reversal)
    image, instance = torch.stack([entropy(level) for level in levels]).mean(), entropy(instances)
    # The features help the two heads to agree, so this pass is not reversed.
    levels, instances = heads(maps, regions.vectors, reversal)
    of_images = torch.stack([level.sigmoid().mean(dim=1) for level in levels])
    return torch.stack([image, instance, (of_images[:, regions.images] - instances.sigmoid()).abs().mean()])


def train(job: Job) -> Detector:
    settings, detector = cast(DaFasterSettings, job.settings), new_faster_rcnn(job)
    widths = detector.pyramid.out_channels, detector.dimensions.vector_width
    heads = ImageAndInstanceHeads(*widths, full_size=detector.blueprint.full_size)

    def of_domain(look: Look, is_source: bool) -> Tensor:
        regions, _, _ = best_regions(detector, look, settings.regions)
        return domain_losses(heads, list(look.maps.values()), regions, is_source, settings.reversal)

    def alignment(source: Look, target: Look) -> dict[str, Tensor]:
        image, instance, consistency = (of_domain(source, True) + of_domain(target, False)) / 2
        return {"image": image, "instance": instance, "consistency": settings.consistency_weight * consistency}

    return fit_aligned(job, detector, heads, alignment)
