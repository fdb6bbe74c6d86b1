"""Ultralytics' YOLO26n as a plug-in, with its own layers, assigner, losses and decoding.

`backbone` is `yolo26n` for the stock network, the path of its COCO `.pt` file, or a timm ResNet-18 for its head.
The package is under the AGPL. It is installed for this benchmark alone, and `malaria_bench` never imports it.
"""

import os
from collections.abc import Sequence
from typing import Any

import cv2
import timm
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from malaria_bench.training.kit import Blueprint, Detector, Found, Objects, to_targets

# No analytics, update checks or installs, and a weights file runs no code. These are read at import.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", ULTRALYTICS_SAFE_LOAD="1")
_torch_threads, _opencv_threads = torch.get_num_threads(), cv2.getNumThreads()

from ultralytics.cfg import get_cfg  # noqa: E402
from ultralytics.nn.tasks import DetectionModel, load_checkpoint, yaml_model_load  # noqa: E402
from ultralytics.utils.loss import v8DetectionLoss  # noqa: E402

# The import asks for one thread, which would leave this peer half the machine.
torch.set_num_threads(_torch_threads)
cv2.setNumThreads(_opencv_threads)

STOCK = "yolo26n.yaml"
IMAGENET_MEAN, IMAGENET_STD = 0.45, 0.225
MOST_BOXES = 5000  # in a window, before NMS, which takes the square of this
# Rows of source, repeats, layer and arguments. Stride 32 is left out: it is slow, and no parasite needs it.
ON_RESNET = {
    "backbone": [
        [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
        [0, 1, "Index", [128, 6]],  # 1: stride 8
        [0, 1, "Index", [256, 7]],  # 2: stride 16
    ],
    "head": [
        [2, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[3, 1], 1, "Concat", [1]],
        [4, 2, "C3k2", [256, True]],  # 5: stride 8
        [5, 1, "Conv", [256, 3, 2]],
        [[6, 2], 1, "Concat", [1]],
        [7, 2, "C3k2", [512, True]],  # 8: stride 16
        [[5, 8], 1, "Detect", ["nc"]],
    ],
}


class Yolo(Detector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.on_resnet = blueprint.backbone.startswith("resnet18")
        # The one-to-many head with NMS, as the package predicts by default. Training the other would only cost time.
        layout = yaml_model_load(STOCK) | {"end2end": False} | (ON_RESNET if self.on_resnet else {})
        self.network = DetectionModel(layout, nc=len(blueprint.classes.scored), verbose=False)
        self.network.args = get_cfg()  # the losses' weights
        self.network.model[-1].dynamic = True  # windows differ in size
        if blueprint.pretrained and self.on_resnet:
            layers = self.network.model[0].m
            source = timm.create_model(blueprint.backbone, pretrained=True)
            for layer, trained in zip(layers, source.children(), strict=False):
                layer.load_state_dict(trained.state_dict())
            layers[:2].requires_grad_(False)  # the stem, as in ours
        elif blueprint.backbone.endswith(".pt"):
            # Loading widens the class branch to COCO's, so `predict` needs a stand-in of that shape.
            coco = load_checkpoint(blueprint.backbone)[0] if blueprint.pretrained else DetectionModel(STOCK)
            self.network.load(coco, verbose=False)

    def forward(self, images: Tensor) -> dict[str, Any]:
        """The head's raw output in float32: bfloat16 is too coarse for pixels."""
        output = self.network((images - IMAGENET_MEAN) / IMAGENET_STD if self.on_resnet else images)
        raw = output if self.training else output[1]
        maps = [each.float() for each in raw["feats"]]
        return {"boxes": raw["boxes"].float(), "scores": raw["scores"].float(), "feats": maps}

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        raw, targets = self(images), to_targets(images, objects)
        boxes = box_convert(torch.cat([target.boxes for target in targets]), "xyxy", "cxcywh")
        batch = {
            "batch_idx": torch.cat([torch.full_like(target.labels, index) for index, target in enumerate(targets)]),
            "cls": torch.cat([target.labels - 1 for target in targets]),
            "bboxes": boxes / boxes.new_tensor([images.shape[3], images.shape[2]] * 2),
        }
        with torch.autocast(images.device.type, enabled=False):
            losses, names = v8DetectionLoss(self.network)(raw, batch)
        return dict(zip(names, losses, strict=True))

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        found = []
        for rows in self.network.model[-1]._inference(self(images)).mT:
            boxes, scores = box_convert(rows[:, :4], "cxcywh", "xyxy"), rows[:, 4:]
            best = scores.flatten().topk(min(MOST_BOXES, scores.numel()))
            cells, classes = best.indices // scores.shape[1], best.indices % scores.shape[1]
            found.append(Found(boxes[cells], classes + 1, best.values).above(min_score))
        return found

    def features(self, images: Tensor) -> Tensor:
        return self(images)["feats"][-1]

    def heads(self) -> list[nn.Module]:
        return [self.network.model[-1]]


DETECTOR_CLASS = Yolo
