"""torchvision's own `RetinaNet` class as a plug-in, with its head, matcher, losses and decoding.

`backbone` is a timm name, for a network sized for two cores, or the path of `retinanet_resnet50_fpn`'s `.pth` file.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection import RetinaNet, retinanet_resnet50_fpn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops import FeaturePyramidNetwork

from malaria_bench.training.kit import Backbone, Blueprint, Detector, Found, Objects, to_targets

WIDTH = 64
ANCHOR_SIDES = (0.7, 1, 1.4, 2, 2.8, 4)  # in parasites
MOST_BOXES = 5000  # in a window: far above any count of parasites. NMS takes the square of this
OPTIONS = {
    "_skip_resize": True,
    "detections_per_img": MOST_BOXES,
    "topk_candidates": MOST_BOXES,
    # No anchor is ignored: in a short run those come to score best, and have learnt no box.
    "fg_iou_thresh": 0.4,
    "bg_iou_thresh": 0.4,
}


class FinestLevel(nn.Module):
    """P3 alone. The head can then have batch norm, without which it barely starts to learn in so few steps."""

    out_channels = WIDTH

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.body = Backbone(blueprint.backbone, [8, 16], pretrained=blueprint.pretrained)
        self.body.freeze_stem()
        self.pyramid = FeaturePyramidNetwork(self.body.channels, WIDTH)
        self.pyramid.layer_blocks[1] = nn.Identity()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"p3": self.pyramid(dict(zip(("p3", "p4"), self.body(images), strict=True)))["p3"]}


def _small(blueprint: Blueprint, classes: int) -> RetinaNet:
    anchors = AnchorGenerator([tuple(blueprint.object_size * side for side in ANCHOR_SIDES)], [(1.0,)])
    head = RetinaNetHead(WIDTH, len(ANCHOR_SIDES), classes, norm_layer=nn.BatchNorm2d)
    as_they_are = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}  # the backbone normalises
    return RetinaNet(FinestLevel(blueprint), classes, anchor_generator=anchors, head=head, **as_they_are, **OPTIONS)


def _stock(blueprint: Blueprint, classes: int) -> RetinaNet:
    """Its nine anchors a place on five levels, scaled to start just under a parasite."""
    smallest = blueprint.object_size * ANCHOR_SIDES[0]
    sides = [tuple(smallest * 2 ** (level + third / 3) for third in range(3)) for level in range(5)]
    anchors = AnchorGenerator(sides, [(0.5, 1.0, 2.0)] * len(sides))
    network = retinanet_resnet50_fpn(weights_backbone=None, num_classes=classes, anchor_generator=anchors, **OPTIONS)
    if blueprint.pretrained:
        trained = torch.load(blueprint.backbone, map_location="cpu", weights_only=True)
        our_classes = {name: value for name, value in network.state_dict().items() if "cls_logits" in name}
        network.load_state_dict(dict(trained) | our_classes)
    return network


def _in_float32(module: nn.Module, inputs: object, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Anchors and boxes take their type from these outputs, and bfloat16 is too coarse for pixels."""
    return {name: output.float() for name, output in outputs.items()}


class TorchvisionRetinaNet(Detector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        build = _stock if blueprint.backbone.endswith(".pth") else _small
        self.network = build(blueprint, len(blueprint.classes.scored))
        for part in (self.network.backbone, self.network.head):
            part.register_forward_hook(_in_float32)

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        targets = [{"boxes": each.boxes, "labels": each.labels - 1} for each in to_targets(images, objects)]
        return self.network(list(images), targets)

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        self.network.score_thresh = min_score
        return [Found(each["boxes"], each["labels"] + 1, each["scores"]) for each in self.network(list(images))]

    def features(self, images: Tensor) -> Tensor:
        return list(self.network.backbone(images).values())[-1]

    def heads(self) -> list[nn.Module]:
        return [self.network.head]


DETECTOR_CLASS = TorchvisionRetinaNet
