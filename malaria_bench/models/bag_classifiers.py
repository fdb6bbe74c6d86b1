"""Networks that score a sample's photos together, and show where in a photo the score comes from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from malaria_bench.models.backbones import Backbone

Pooling = Literal["max", "top-k"]


class ClassifierPlan(msgspec.Struct, frozen=True):
    pooling: Pooling
    backbone: str
    tile: int  # for "max"
    top_k: int  # for "top-k"


class Reading(NamedTuple):
    activation: Tensor  # (H, W), the class activation map in the photo's pixels, from 0 up
    evidence: Tensor  # all that the bag's score needs of this photo


class BagClassifier(nn.Module, ABC):
    def __init__(self, plan: ClassifierPlan) -> None:
        super().__init__()
        self.plan = plan

    @abstractmethod
    def read(self, image: Tensor) -> Reading:
        """One whole photo, (1, 3, H, W)."""

    @abstractmethod
    def logit(self, evidence: Sequence[Tensor]) -> Tensor:
        """The log odds that a bag of photos holds a parasite."""


def _extended(image: Tensor, multiple: int) -> Tensor:
    height, width = image.shape[2:]
    return functional.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")


def _in_pixels(cells: Tensor, stride: int, image: Tensor) -> Tensor:
    enlarged = functional.interpolate(cells[None, None].float(), scale_factor=stride, mode="bicubic")
    return enlarged[0, 0, : image.shape[2], : image.shape[3]]


class TileClassifier(BagClassifier):
    """MILCA's: each tile's features are averaged, the bag takes their element-wise maximum, and one layer scores it."""

    STRIDE = 16
    TILES_AT_ONCE = 32

    def __init__(self, plan: ClassifierPlan, *, pretrained: bool) -> None:
        super().__init__(plan)
        self.backbone = Backbone(plan.backbone, (self.STRIDE,), pretrained=pretrained)
        self.linear = nn.Linear(self.backbone.channels[0], 1)

    def forward(self, tiles: Tensor) -> Tensor:
        return self.logit([self.backbone(tiles)[0].mean(dim=(2, 3))])

    def logit(self, evidence: Sequence[Tensor]) -> Tensor:
        return self.linear(torch.cat(list(evidence)).float().amax(dim=0))[0].float()

    def read(self, image: Tensor) -> Reading:
        side = self.plan.tile
        grid = _extended(image, side)[0].unfold(1, side, side).unfold(2, side, side).permute(1, 2, 0, 3, 4)
        features = torch.cat([self.backbone(some)[0] for some in grid.flatten(0, 1).split(self.TILES_AT_ONCE)]).float()
        maps = (features * self.linear.weight[..., None, None]).sum(dim=1).unflatten(0, grid.shape[:2])
        stitched = maps.transpose(1, 2).flatten(2).flatten(0, 1)
        return Reading(_in_pixels(stitched, self.STRIDE, image).relu(), features.mean(dim=(2, 3)).amax(0, keepdim=True))


class SpotClassifier(BagClassifier):
    """A small head scores every position of a frozen backbone's map, and the bag takes the mean of its best few."""

    STRIDE = 8
    WIDTH = 64
    NOTHING_THERE = -2.0  # a photo whose logits all lie below this needs no second look

    spread: Tensor

    def __init__(self, plan: ClassifierPlan, *, pretrained: bool) -> None:
        super().__init__(plan)
        self.backbone = Backbone(plan.backbone, (self.STRIDE, 2 * self.STRIDE), pretrained=pretrained)
        self.register_buffer("spread", torch.ones(sum(self.backbone.channels)))
        self.head = self.new_head()

    def new_head(self) -> nn.Module:
        return nn.Sequential(nn.Linear(len(self.spread), self.WIDTH), nn.ReLU(), nn.Linear(self.WIDTH, 1))

    def positions(self, image: Tensor) -> Tensor:
        """(rows, columns, C): how each position differs from the photo's usual one, whatever the stain."""
        fine, coarse = self.backbone(_extended(image, 2 * self.STRIDE))
        both = torch.cat([fine, functional.interpolate(coarse, size=fine.shape[2:], mode="bilinear")], dim=1)[0]
        return (both - both.mean(dim=(1, 2), keepdim=True)).permute(1, 2, 0)

    def logit(self, evidence: Sequence[Tensor]) -> Tensor:
        return top_mean(torch.cat(list(evidence)), self.plan.top_k)

    def read(self, image: Tensor) -> Reading:
        extended = _extended(image, 2 * self.STRIDE)
        logits = self._logits(extended)
        # A backbone answers a little to one side of what it sees. The half-turned photo cancels that.
        if logits.max() > self.NOTHING_THERE:
            logits = (logits + self._logits(extended.flip(2, 3)).flip(0, 1)) / 2
        smooth = functional.avg_pool2d(logits[None], 3, 1, 1, count_include_pad=False)[0]
        activation = functional.softplus(_in_pixels((logits + smooth) / 2, self.STRIDE, image))
        return Reading(activation, logits.flatten().topk(min(self.plan.top_k, logits.numel())).values)

    def _logits(self, image: Tensor) -> Tensor:
        return self.head(self.positions(image) / self.spread)[..., 0].float()


def top_mean(logits: Tensor, k: int) -> Tensor:
    return logits.topk(min(k, len(logits))).values.float().mean()


def create_classifier(plan: ClassifierPlan, *, pretrained: bool) -> TileClassifier | SpotClassifier:
    return (TileClassifier if plan.pooling == "max" else SpotClassifier)(plan, pretrained=pretrained)
