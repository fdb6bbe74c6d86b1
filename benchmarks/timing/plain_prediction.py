"""The yardstick for prediction: ResNet-18 cut at stride 8 with a centre head, in float32, over the whole photo.

Its weights are random, which changes no time.
"""

import cv2
import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

PEAKS = 300


class PlainDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = timm.create_model("resnet18", features_only=True, out_indices=[2])
        self.head = nn.Sequential(nn.Conv2d(128, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 2 + 4, 1))
        self.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def forward(self, jpeg: bytes, zoom: float) -> torch.Tensor:
        """The offset and size at the highest peaks."""
        photo = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
        photo = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        images = torch.from_numpy(photo)[None].permute(0, 3, 1, 2).float().div_(255)
        heat, boxes = self.head(self.body(images)[0])[0].split([2, 4])
        peaks = heat.sigmoid() * (heat == functional.max_pool2d(heat, 3, 1, 1))
        return boxes.flatten(1)[:, peaks.flatten().topk(PEAKS).indices % heat[0].numel()]
