"""FCOS (Tian et al. 2019), from torchvision's heads and box coder."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxLinearCoder
from torchvision.models.detection.fcos import FCOSClassificationHead, FCOSRegressionHead
from torchvision.ops import box_area, generalized_box_iou_loss

from malaria_bench.models.anchors import Anchors, centres_of
from malaria_bench.models.class_scores import Grouped, PerClass
from malaria_bench.models.detector import Blueprint
from malaria_bench.models.one_stage import BACKGROUND, Positives, PyramidDetector

PUBLISHED_FIRST_RANGE = 64
SAMPLING_RADIUS = 1.5  # in strides
CODER = BoxLinearCoder(normalize_by_size=True)


class FCOS(PyramidDetector):
    """A location's one "anchor" is only the unit of its four distances: a typical box of its level."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        # The finest level takes locations whose farthest side is within this, and each further level twice as far.
        self.first_range = min(blueprint.object_size * math.sqrt(2), PUBLISHED_FIRST_RANGE)
        units = [self.first_range / math.sqrt(2) * stride / self.strides[0] for stride in self.strides]
        self.shapes = [[(unit, unit)] for unit in units]
        self.scores = (PerClass if blueprint.full_size else Grouped)(blueprint.classes)
        width, depth = self.pyramid.out_channels, 4 if blueprint.full_size else 1
        # Group norm takes its statistics from the image at hand, and a small tile's are not a whole field's.
        norm = partial(nn.GroupNorm, 32) if blueprint.full_size else nn.Identity
        self.classification_head = FCOSClassificationHead(width, 1, self.scores.width, depth, norm_layer=norm)
        self.regression_head = FCOSRegressionHead(width, 1, depth, norm)
        nn.init.constant_(self.regression_head.bbox_reg.bias, 0.5)  # at 0, the ReLU after it would pass no gradient

    def heads(self) -> list[nn.Module]:
        return [self.classification_head, self.regression_head]

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """A code is the four distances, then the logit of centre-ness."""
        return self.classification_head(maps), torch.cat(self.regression_head(maps), dim=2)

    def match(self, boxes: Tensor, anchors: Anchors) -> Tensor:
        points, strides = anchors.centres[:, None], anchors.strides[:, None]
        nearest, farthest = torch.cat([points - boxes[:, :2], boxes[:, 2:] - points], dim=2).aminmax(dim=2)
        off_centre = (points - centres_of(boxes)).abs().amax(dim=2)
        limit = self.first_range * strides / self.strides[0]
        finest, coarsest = strides == self.strides[0], strides == self.strides[-1]
        in_range = (finest | (farthest > limit / 2)) & (coarsest | (farthest <= limit))
        fits = (nearest > 0) & (off_centre < SAMPLING_RADIUS * strides) & in_range
        # A parasite can lie between locations, or between two levels' ranges. The nearest location then learns it.
        missed = (~fits.any(dim=0)).nonzero()[:, 0]
        fits[off_centre[:, missed].masked_fill(~finest, math.inf).argmin(dim=0), missed] = True
        smallest = torch.where(fits, box_area(boxes), math.inf).argmin(dim=1)
        return smallest.masked_fill(~fits.any(dim=1), BACKGROUND)

    def box_losses(self, positives: Positives) -> dict[str, Tensor]:
        codes, anchors, boxes = positives
        near, far = CODER.encode(anchors.corners, boxes).view(-1, 2, 2).aminmax(dim=1)
        centreness = (near.clamp(min=0) / far).prod(dim=1).sqrt()
        return {
            "box": generalized_box_iou_loss(self.decode(codes, anchors), boxes, reduction="sum"),
            "centreness": functional.binary_cross_entropy_with_logits(codes[:, 4], centreness, reduction="sum"),
        }

    def decode(self, codes: Tensor, anchors: Anchors) -> Tensor:
        return CODER.decode(codes[:, :4], anchors.corners)

    def rescore(self, chances: Tensor, codes: Tensor) -> Tensor:
        return (chances * codes[:, 4].sigmoid()).sqrt()
