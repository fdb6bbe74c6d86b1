"""What training and prediction ask of any detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from malaria_bench.core.labels import Classes, Objects


@dataclass(frozen=True)
class Blueprint:
    """All that a detector is built from."""

    classes: Classes
    backbone: str  # a timm name
    object_size: float  # a typical parasite's side in the detector's images
    pretrained: bool
    full_size: bool = False  # the published architecture, or one cut down for a CPU
    domain_context: bool = False  # Faster R-CNN only: strong-weak alignment's heads inform the predictions
    rate_boxes: bool = False  # `fast` only: a score also says how likely its box is to fit


class Found(NamedTuple):
    """One image's detections."""

    corners: Tensor  # (N, 4) x0, y0, x1, y1
    categories: Tensor  # from 1
    scores: Tensor

    def above(self, min_score: float) -> "Found":
        return Found._make(column[self.scores >= min_score] for column in self)


class Detector(nn.Module, ABC):
    """Images are (N, 3, H, W) RGB from 0 to 1, and boxes are in their pixels."""

    labelling = False  # set on a copy whose detections are to be learnt from

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    @abstractmethod
    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        """Named losses. Inside a crowd box, finding its class is neither right nor wrong."""

    @abstractmethod
    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        """Every detection above `min_score`, however many. Overlapping ones are merged by the caller."""

    def detect_twice(self, images: Tensor, min_score: float) -> list[Found]:
        """Like `detect`, but it may take twice as long to do better."""
        return self.detect(images, min_score)

    @abstractmethod
    def features(self, images: Tensor) -> Tensor:
        """The coarsest feature map, (N, C, h, w)."""

    @abstractmethod
    def heads(self) -> list[nn.Module]:
        """The layers that classify and place boxes, which head-only fine-tuning trains."""
