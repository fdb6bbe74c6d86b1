"""What RetinaNet, FCOS and YOLOv3 share: every anchor gives class logits and a box."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from malaria_bench.core.labels import Objects
from malaria_bench.core.ranks import here
from malaria_bench.models.anchors import Anchors, Shapes, lay_out
from malaria_bench.models.class_scores import ClassScores
from malaria_bench.models.detector import Blueprint, Detector, Found
from malaria_bench.models.pyramid import Pyramid
from malaria_bench.models.targets import Target, to_targets

BACKGROUND, UNDECIDED = -1, -2  # what an anchor matches if not a box, as in torchvision's Matcher
SMALL_STRIDES, SMALL_WIDTH = (8, 16), 64


class Positives(NamedTuple):
    """The anchors of a batch that learn a box."""

    codes: Tensor
    anchors: Anchors
    boxes: Tensor


class OneStageDetector(Detector):
    strides: Sequence[int]
    shapes: Shapes
    scores: ClassScores
    averages_losses = True  # over the batch's positive anchors

    @abstractmethod
    def maps(self, images: Tensor) -> list[Tensor]:
        """One for each stride."""

    @abstractmethod
    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """(N, anchors, ...) class logits and box codes."""

    @abstractmethod
    def match(self, boxes: Tensor, anchors: Anchors) -> Tensor:
        """For each anchor, the index of the box that it learns, BACKGROUND or UNDECIDED. There is at least one box."""

    @abstractmethod
    def box_losses(self, positives: Positives) -> dict[str, Tensor]:
        """Sums over the positive anchors."""

    @abstractmethod
    def decode(self, codes: Tensor, anchors: Anchors) -> Tensor:
        """(P, 4) corners."""

    def rescore(self, chances: Tensor, codes: Tensor) -> Tensor:
        return chances

    def features(self, images: Tensor) -> Tensor:
        return self.maps(images)[-1]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Anchors]:
        maps = self.maps(images)
        logits, codes = self.read(maps)
        return logits.float(), codes.float(), lay_out(self.shapes, self.strides, maps)

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        logits, codes, anchors = self(images)
        with torch.autocast(images.device.type, enabled=False):
            assigned = [self._assign(target, anchors) for target in to_targets(images, objects)]
            wanted, ignored, boxes = (torch.cat(column) for column in zip(*assigned, strict=True))
            image, anchor = wanted.any(dim=1).view(len(images), -1).nonzero(as_tuple=True)
            positives = Positives(codes[image, anchor], anchors.select(anchor), boxes)
            sums = self.scores.losses(logits.flatten(0, 1), wanted, ignored) | self.box_losses(positives)
        # Processes average their gradients, which must leave a sum over the whole batch a sum.
        count = max(len(boxes), 1) if self.averages_losses else 1 / here().size
        return {name: total / count for name, total in sums.items()}

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        logits, codes, anchors = self(images)
        with torch.autocast(images.device.type, enabled=False):
            return [self._find(*each, anchors, min_score) for each in zip(logits, codes, strict=True)]

    def _assign(self, target: Target, anchors: Anchors) -> tuple[Tensor, Tensor, Tensor]:
        """The classes that each anchor should find and may find, and the box of each positive anchor."""
        classes = len(self.blueprint.classes.scored)
        ignored = target.ignores(anchors.corners, classes)
        wanted = torch.zeros_like(ignored)
        if not len(target.boxes):
            return wanted, ignored, target.boxes
        matches = self.match(target.boxes, anchors)
        positive = matches >= 0
        wanted[positive] = functional.one_hot(target.labels[matches[positive]] - 1, classes).bool()
        ignored = (ignored | (matches == UNDECIDED)[:, None]) & ~positive[:, None]
        return wanted, ignored, target.boxes[matches[positive]]

    def _find(self, logits: Tensor, codes: Tensor, anchors: Anchors, min_score: float) -> Found:
        chances = self.scores.chances(logits)
        rows, kinds = (chances >= min_score).nonzero(as_tuple=True)
        corners = self.decode(codes[rows], anchors.select(rows))
        candidates = Found(corners, kinds + 1, self.rescore(chances[rows, kinds], codes[rows]))
        return self.scores.name_classes(candidates, logits[rows]).above(min_score)


class _CoarseLevels(LastLevelP6P7):  # type: ignore[misc]
    """In float32: on a CPU, a strided bfloat16 convolution of a 1×1 map gives garbage for its weights' gradient."""

    def forward(self, p: list[Tensor], c: list[Tensor], names: list[str]) -> tuple[list[Tensor], list[str]]:
        with torch.autocast(p[-1].device.type, enabled=False):
            return super().forward([*p[:-1], p[-1].float()], c, names)


class PyramidDetector(OneStageDetector):
    """On P3 to P7, 256 wide, at full size. A small one has P3 and P4."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        name, pretrained = blueprint.backbone, blueprint.pretrained
        if blueprint.full_size:
            self.strides = (8, 16, 32, 64, 128)
            extra = _CoarseLevels(256, 256)
            self.pyramid = Pyramid(name, self.strides[:3], 256, pretrained=pretrained, frozen_norms=True, extra=extra)
        else:
            self.strides = SMALL_STRIDES
            self.pyramid = Pyramid(name, self.strides, SMALL_WIDTH, pretrained=pretrained, norm=nn.BatchNorm2d)

    def maps(self, images: Tensor) -> list[Tensor]:
        return list(self.pyramid(images).values())
