"""Faster R-CNN (Ren et al. 2015) from torchvision's parts, in steps that adaptation can run without any box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, BoxCoder
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign, box_iou
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from malaria_bench.core.labels import Objects
from malaria_bench.models.anchors import ladder
from malaria_bench.models.detector import Blueprint, Detector, Found
from malaria_bench.models.domain_heads import StrongWeakHeads, drawn
from malaria_bench.models.one_stage import SMALL_STRIDES, SMALL_WIDTH
from malaria_bench.models.proposals import Proposer, Scan, box_error
from malaria_bench.models.pyramid import Pyramid
from malaria_bench.models.targets import Target, to_targets

CODER = BoxCoder(weights=(10.0, 10.0, 5.0, 5.0))
POSITIVE_IOU = 0.5
PUBLISHED_SMALLEST_ANCHOR = 32


class Dimensions(NamedTuple):
    anchor_iou: float  # from which an anchor learns a box
    first_stage_weight: float
    box_weight: float
    training_proposals: int  # per image
    sampled: int  # of those and the true boxes
    positive_share: float
    crop_side: int
    vector_width: int
    fewest_proposals: int  # in prediction, where a large image gets more
    min_objectness: float  # in prediction


FULL = Dimensions(0.7, 1, 1, 2000, 512, 0.25, 7, 1024, 1000, 0)
SMALL = Dimensions(0.6, 8, 0.1, 16, 16, 0.5, 3, 256, 100, 0.01)


class Look(NamedTuple):
    """What is known of a batch before any region is cut out."""

    images: Tensor
    body: dict[int, Tensor]  # the backbone's maps by stride
    maps: dict[str, Tensor]  # the pyramid's
    scan: Scan

    def rows(self, rows: slice) -> "Look":
        body = {stride: each[rows] for stride, each in self.body.items()}
        maps = {name: each[rows] for name, each in self.maps.items()}
        scan = self.scan._replace(objectness=self.scan.objectness[rows], codes=self.scan.codes[rows])
        return Look(self.images[rows], body, maps, scan)


class Regions(NamedTuple):
    """The second stage's view of a batch's regions, image after image."""

    images: Tensor  # (R,) the image that each is in
    crops: Tensor
    vectors: Tensor
    logits: Tensor  # (R, 1 + classes), the background first
    codes: Tensor  # (R, classes, 4)


class FasterRCNN(Detector):
    """On P2 to P6 at full size. A small one proposes on P3 and P4, crops P3, and has one box for all classes."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        name, pretrained, smallest = blueprint.backbone, blueprint.pretrained, blueprint.object_size / math.sqrt(2)
        self.classes = len(blueprint.classes.scored)
        self.dimensions = size = FULL if blueprint.full_size else SMALL
        strides: Sequence[int]
        if blueprint.full_size:
            strides, extra = (4, 8, 16, 32, 64), LastLevelMaxPool()
            self.pyramid = Pyramid(name, strides[:4], 256, pretrained=pretrained, frozen_norms=True, extra=extra)
            smallest = min(max(smallest, strides[0]), PUBLISHED_SMALLEST_ANCHOR)
            sides = [smallest * stride / strides[0] for stride in strides]
            shapes = [[(side / ratio**0.5, side * ratio**0.5) for ratio in (0.5, 1, 2)] for side in sides]
            on_p4 = round(224 * smallest / PUBLISHED_SMALLEST_ANCHOR)
            self.crop = MultiScaleRoIAlign(["p2", "p3", "p4", "p5"], size.crop_side, 2, canonical_scale=on_p4)
        else:
            strides = SMALL_STRIDES
            self.pyramid = Pyramid(name, strides, SMALL_WIDTH, pretrained=pretrained, taps=(4,), norm=nn.BatchNorm2d)
            shapes = ladder(smallest, 2, strides)
            self.crop = MultiScaleRoIAlign(["p3"], size.crop_side, 2)
        self.proposer = Proposer(blueprint.classes, self.pyramid.out_channels, shapes, strides, size.anchor_iou)
        self.sampler = BalancedPositiveNegativeSampler(size.sampled, size.positive_share)
        self.crop_width = self.pyramid.out_channels * size.crop_side**2
        self.box_head = TwoMLPHead(self.crop_width, size.vector_width)
        self.context = self.new_strong_weak_heads() if blueprint.domain_context else None
        width = size.vector_width + (self.context.width if self.context else 0)
        self.classifier = drawn(nn.Linear(width, 1 + self.classes), 0.01)
        self.placer = drawn(nn.Linear(width, 4 * (self.classes if blueprint.full_size else 1)), 0.001)

    def new_strong_weak_heads(self) -> StrongWeakHeads:
        return StrongWeakHeads(self.pyramid.body_channels, full_size=self.blueprint.full_size)

    def features(self, images: Tensor) -> Tensor:
        return self.pyramid(images)[f"p{self.pyramid.strides[-1].bit_length() - 1}"]

    def heads(self) -> list[nn.Module]:
        return [self.proposer, self.box_head, self.classifier, self.placer]

    def look(self, images: Tensor) -> Look:
        body = self.pyramid.body_maps(images)
        maps = self.pyramid.merge(body)
        return Look(images, body, maps, self.proposer(list(maps.values())))

    def look_at_both(self, first: Tensor, second: Tensor) -> tuple[Look, Look]:
        """In one pass where the sizes allow, so that batch norm treats two domains alike, as it will in prediction."""
        if first.shape[1:] != second.shape[1:]:
            return self.look(first), self.look(second)
        both = self.look(torch.cat([first, second]))
        return both.rows(slice(len(first))), both.rows(slice(len(first), None))

    def examine(self, look: Look, boxes: Sequence[Tensor]) -> Regions:
        """`boxes` are each image's corners."""
        images = torch.cat([each.new_full((len(each),), row, dtype=torch.int64) for row, each in enumerate(boxes)])
        crops = self.crop(look.maps, list(boxes), [look.images.shape[2:]])
        joined = vectors = self.box_head(crops).float()
        if self.context:
            joined = torch.cat([vectors, self.context.summary(look.body)[images]], dim=1)
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 would tie scores and blur boxes
            codes = self.placer(joined).unflatten(1, (-1, 4)).expand(-1, self.classes, -1)
            return Regions(images, crops, vectors, self.classifier(joined), codes)

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        return self.losses_from(self.look(images), objects)

    def losses_from(self, look: Look, objects: Sequence[Objects]) -> dict[str, Tensor]:
        targets, size = to_targets(look.images, objects), self.dimensions
        proposals = self.proposer.propose(look.scan, size.training_proposals)
        sampled = [self._sample(each.corners, target) for each, target in zip(proposals, targets, strict=True)]
        regions = self.examine(look, [columns[0] for columns in sampled])
        boxes, labels, truths, right = (torch.cat(column) for column in zip(*sampled, strict=True))
        misses = regions.logits.logsumexp(dim=1) - regions.logits.masked_fill(~right, -math.inf).logsumexp(dim=1)
        held, count = labels > 0, max(len(labels), 1)
        misplaced = box_error(regions.codes[held, labels[held] - 1], CODER.encode_single(truths[held], boxes[held]))
        first = {
            name: size.first_stage_weight * loss for name, loss in self.proposer.losses(look.scan, targets).items()
        }
        return first | {"class": misses.sum() / count, "box": size.box_weight * misplaced / count}

    def _sample(self, proposals: Tensor, target: Target) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Regions to learn from, with their labels, true boxes, and the answers that are right for each."""
        truths = boxes = torch.cat([proposals, target.boxes])
        labels = target.labels.new_zeros(len(boxes))
        if len(target.boxes):
            overlap, nearest = box_iou(boxes, target.boxes).max(dim=1)
            labels, truths = target.labels[nearest] * (overlap >= POSITIVE_IOU), target.boxes[nearest]
        right = functional.one_hot(labels, 1 + self.classes).bool()
        if len(target.ignored_boxes):
            right[:, 1:] |= target.ignores(boxes, self.classes) & right[:, :1]
        (positive,), (negative,) = self.sampler([labels])
        kept = (positive | negative).nonzero()[:, 0]
        return boxes[kept], labels[kept], truths[kept], right[kept]

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        look, size = self.look(images), self.dimensions
        would_fit = math.ceil(images.shape[2] * images.shape[3] / self.blueprint.object_size**2)
        proposals = self.proposer.propose(look.scan, max(size.fewest_proposals, would_fit), size.min_objectness)
        regions = self.examine(look, [each.corners for each in proposals])
        logits, codes = (
            each.split([len(own.corners) for own in proposals]) for each in (regions.logits, regions.codes)
        )
        with torch.autocast(images.device.type, enabled=False):
            every = zip(proposals, logits, codes, strict=True)
            return [self._find(each.corners, named, placed, min_score) for each, named, placed in every]

    def _find(self, boxes: Tensor, logits: Tensor, codes: Tensor, min_score: float) -> Found:
        """A small detector first merges regions by their chance of holding any parasite, then names the stage."""
        groups, chances = self.proposer.groups, logits.softmax(dim=1)[:, 1:]
        if not self.blueprint.full_size:
            chances = chances @ groups.members.T.float()
        rows, kinds = (chances >= min_score).nonzero(as_tuple=True)
        found = Found(CODER.decode_single(codes[rows, kinds], boxes[rows]).view(-1, 4), kinds + 1, chances[rows, kinds])
        if not self.blueprint.full_size:
            found = groups.name_classes(found, torch.cat([chances, logits[:, 1:]], dim=1)[rows])
        return found.above(min_score)
