"""RetinaNet (Lin et al. 2017), from torchvision's heads, matcher and box coder."""

import math

from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops import box_iou

from malaria_bench.models.anchors import Anchors, ladder
from malaria_bench.models.class_scores import Grouped, PerClass
from malaria_bench.models.detector import Blueprint
from malaria_bench.models.one_stage import Positives, PyramidDetector

PUBLISHED_SMALLEST_ANCHOR = 32
CODER = BoxCoder(weights=(1.0, 1.0, 1.0, 1.0))
MATCHER = Matcher(high_threshold=0.5, low_threshold=0.4, allow_low_quality_matches=True)


class RetinaNet(PyramidDetector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        smallest = blueprint.object_size / math.sqrt(2)
        if blueprint.full_size:
            self.shapes = ladder(min(smallest, PUBLISHED_SMALLEST_ANCHOR), 3, self.strides, ratios=(0.5, 1, 2))
            self.scores, depth = PerClass(blueprint.classes), 4
        else:
            self.shapes = ladder(smallest, 2, self.strides)
            self.scores, depth = Grouped(blueprint.classes), 1
        self.head = RetinaNetHead(self.pyramid.out_channels, len(self.shapes[0]), self.scores.width)
        for branch in (self.head.classification_head, self.head.regression_head):
            branch.conv = branch.conv[:depth]

    def heads(self) -> list[nn.Module]:
        return [self.head.classification_head, self.head.regression_head]

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self.head.classification_head(maps), self.head.regression_head(maps)

    def match(self, boxes: Tensor, anchors: Anchors) -> Tensor:
        return MATCHER(box_iou(boxes, anchors.corners))

    def box_losses(self, positives: Positives) -> dict[str, Tensor]:
        wanted = CODER.encode_single(positives.boxes, positives.anchors.corners)
        return {"box": (positives.codes - wanted).abs().sum()}

    def decode(self, codes: Tensor, anchors: Anchors) -> Tensor:
        return CODER.decode_single(codes, anchors.corners).view(-1, 4)
