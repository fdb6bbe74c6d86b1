"""YOLOv3 (Redmon and Farhadi 2018), with the assignment and losses of mmdetection's version."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation, box_iou

from malaria_bench.models.anchors import Anchors, centres_of, ladder, sizes_of
from malaria_bench.models.backbones import Backbone
from malaria_bench.models.class_scores import INITIAL_CHANCE, Grouped, Objectness, log_odds
from malaria_bench.models.detector import Blueprint
from malaria_bench.models.one_stage import (
    BACKGROUND,
    SMALL_STRIDES,
    SMALL_WIDTH,
    UNDECIDED,
    OneStageDetector,
    Positives,
)

MATCH_IOU = 0.5
BOX_WEIGHT = 2
MAX_LOG_SIZE = math.log(64)  # an untrained network must not overflow

_conv = partial(Conv2dNormActivation, activation_layer=partial(nn.LeakyReLU, 0.1))


class Neck(nn.Module):
    """From the coarsest map down: alternate 1×1 and 3×3 convolutions, then enlarge and join the next map."""

    def __init__(self, channels: list[int], widths: list[int], depth: int) -> None:
        super().__init__()
        self.bridges = nn.ModuleList(_conv(widths[level + 1], widths[level], 1) for level in range(len(widths) - 1))
        self.blocks = nn.ModuleList()
        for inputs, joined, width in zip(channels, [*widths[:-1], 0], widths, strict=True):
            block = nn.Sequential(_conv(inputs + joined, width, 1))
            for _ in range(depth // 2):
                block.extend([_conv(width, 2 * width, 3), _conv(2 * width, width, 1)])
            self.blocks.append(block)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        merged = [self.blocks[-1](maps[-1])]
        for level in reversed(range(len(self.bridges))):
            context = functional.interpolate(self.bridges[level](merged[0]), size=maps[level].shape[2:])
            merged.insert(0, self.blocks[level](torch.cat([context, maps[level]], dim=1)))
        return merged


class YOLOv3(OneStageDetector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        # `reach` is the side, in cells, of the square around an anchor in which it can place a box's centre.
        if blueprint.full_size:
            self.strides, widths, depth, self.reach = (8, 16, 32), [128, 256, 512], 5, 1
            self.shapes = ladder(blueprint.object_size / 2 ** (2 / 3), 3, self.strides)
            self.scores, self.averages_losses = Objectness(blueprint.classes), False
        else:
            self.strides, widths, depth, self.reach = SMALL_STRIDES, [SMALL_WIDTH] * 2, 1, 2
            self.shapes = ladder(blueprint.object_size / math.sqrt(2), 2, self.strides)
            self.scores = Grouped(blueprint.classes)
        self.backbone = Backbone(blueprint.backbone, self.strides, pretrained=blueprint.pretrained)
        if blueprint.pretrained:
            self.backbone.freeze_stem()
            if blueprint.full_size:
                self.backbone.freeze_norms()
        self.neck = Neck(self.backbone.channels, widths, depth)
        self.head = nn.ModuleList(map(self._new_head, widths, self.strides))

    def _new_head(self, width: int, stride: int) -> nn.Sequential:
        """Each of a cell's three anchors gives four box codes, then the class logits."""
        bias = torch.zeros(3, 4 + self.scores.width)
        bias[:, 4:] = log_odds(INITIAL_CHANCE)
        if isinstance(self.scores, Objectness):
            bias[:, 4] = log_odds(8 / (608 / stride) ** 2)  # eight objects in a 608 px image
        last = nn.Conv2d(2 * width, bias.numel(), 1)
        nn.init.normal_(last.weight, std=0.01)
        last.bias = nn.Parameter(bias.flatten())
        return nn.Sequential(_conv(width, 2 * width, 3), last)

    def heads(self) -> list[nn.Module]:
        return list(self.head)

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.neck(self.backbone(images))

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        levels = (head(features).permute(0, 2, 3, 1) for head, features in zip(self.head, maps, strict=True))
        rows = torch.cat([level.reshape(len(level), -1, 4 + self.scores.width) for level in levels], dim=1)
        return rows[..., 4:], rows[..., :4]

    def match(self, boxes: Tensor, anchors: Anchors) -> Tensor:
        overlaps = box_iou(boxes, anchors.corners)
        places = self._places(centres_of(boxes)[:, None], anchors)
        candidates = overlaps * ((places >= 0) & (places < 1)).all(dim=2)
        best, owners = candidates.max(dim=0)
        others = torch.where(overlaps.amax(dim=0) > MATCH_IOU, UNDECIDED, BACKGROUND)
        matches = torch.where(best > MATCH_IOU, owners, others)
        matches[candidates.argmax(dim=1)] = torch.arange(len(boxes), device=boxes.device)
        return matches

    def box_losses(self, positives: Positives) -> dict[str, Tensor]:
        codes, anchors, boxes = positives
        places = self._places(centres_of(boxes), anchors)
        log_sizes = (sizes_of(boxes) / sizes_of(anchors.corners)).log()
        return {
            "centre": BOX_WEIGHT * functional.binary_cross_entropy_with_logits(codes[:, :2], places, reduction="sum"),
            "size": BOX_WEIGHT * functional.mse_loss(codes[:, 2:], log_sizes, reduction="sum"),
        }

    def decode(self, codes: Tensor, anchors: Anchors) -> Tensor:
        middles = anchors.centres + (codes[:, :2].sigmoid() - 0.5) * self.reach * anchors.strides[:, None]
        half = sizes_of(anchors.corners) * codes[:, 2:].clamp(max=MAX_LOG_SIZE).exp() / 2
        return torch.cat([middles - half, middles + half], dim=1)

    def _places(self, points: Tensor, anchors: Anchors) -> Tensor:
        """Where points lie in each anchor's reach: from 0 to 1 if within it."""
        return (points - anchors.centres) / (self.reach * anchors.strides[:, None]) + 0.5
