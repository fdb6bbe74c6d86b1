"""A detector plug-in: the cell that holds an object's centre names its class and gives its box.

malaria-bench train vanilla --plugin examples/grid.py --set detector=grid --data iml --out runs/grid
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, sigmoid_focal_loss

from malaria_bench.training.kit import Blueprint, Detector, Found, Objects, Pyramid, to_targets

STRIDE, WIDTH = 16, 64


class Grid(Detector):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.classes = len(blueprint.classes.scored)
        self.pyramid = Pyramid(blueprint.backbone, [STRIDE], WIDTH, pretrained=blueprint.pretrained)
        self.head = nn.Sequential(nn.BatchNorm2d(WIDTH), nn.ReLU(), nn.Conv2d(WIDTH, 4 + self.classes, 1))

    def features(self, images: Tensor) -> Tensor:
        return self.pyramid(images)["p4"]

    def heads(self) -> list[nn.Module]:
        return [self.head]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (cells, 4) cells' own boxes; then for each image and cell, class logits and a box."""
        output = self.head(self.features(images)).float()  # bfloat16 is too coarse for pixels
        rows, columns = (torch.arange(count, device=images.device) * STRIDE for count in output.shape[2:])
        origins = torch.cartesian_prod(rows, columns).flip(1).float()
        shifts, log_sizes, logits = output.flatten(2).mT.split([2, 2, self.classes], dim=2)
        boxes = torch.cat([origins + (0.5 + shifts) * STRIDE, log_sizes.exp() * self.blueprint.object_size], dim=2)
        cells = torch.cat([origins, origins + STRIDE], dim=1)
        return cells, logits - 4, box_convert(boxes, "cxcywh", "xyxy")  # -4: most cells are empty

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        cells, logits, boxes = self(images)
        wanted, ignored, box_errors = torch.zeros_like(logits), [], []
        for image, target in enumerate(to_targets(images, objects)):
            column, row = ((target.boxes[:, :2] + target.boxes[:, 2:]) / 2 // STRIDE).long().T
            owners = row * (images.shape[3] // STRIDE) + column
            wanted[image, owners, target.labels - 1] = 1
            ignored.append(target.ignores(cells, self.classes))
            box_errors.append(functional.l1_loss(boxes[image, owners], target.boxes, reduction="sum"))
        misses = sigmoid_focal_loss(logits, wanted, alpha=-1) * (wanted.bool() | ~torch.stack(ignored))
        count = wanted.sum().clamp(min=1)
        box_error = torch.stack(box_errors).sum() / self.blueprint.object_size
        return {"class": misses.sum() / count, "box": box_error / count}

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        _, logits, boxes = self(images)
        found = []
        for scores, corners in zip(logits.sigmoid(), boxes, strict=True):
            cells, classes = (scores >= min_score).nonzero(as_tuple=True)
            found.append(Found(corners[cells], classes + 1, scores[cells, classes]))
        return found


DETECTOR_CLASS = Grid
