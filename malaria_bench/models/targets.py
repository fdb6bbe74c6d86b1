"""Our boxes as the tensors that torchvision's detector parts take."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from malaria_bench.core.boxes import centres, to_corners
from malaria_bench.core.labels import Objects
from malaria_bench.models.anchors import centres_of

MIN_SIDE = 0.01  # a thinner box may have no area in float32


class Target(NamedTuple):
    """One image's truth. `_asdict()` is a torchvision target."""

    boxes: Tensor  # (N, 4) x0, y0, x1, y1 of the objects to learn, uncut
    labels: Tensor  # from 1
    ignored_boxes: Tensor  # crowds, and objects centred off the image
    ignored_labels: Tensor

    def ignores(self, boxes: Tensor, classes: int) -> Tensor:
        """(B, classes): whether finding that class in each of the (B, 4) boxes is neither right nor wrong."""
        middles = centres_of(boxes)[:, None]
        inside = ((self.ignored_boxes[:, :2] <= middles) & (middles <= self.ignored_boxes[:, 2:])).all(dim=2)
        of_class = self.ignored_labels[:, None] == torch.arange(1, classes + 1, device=boxes.device)
        return inside.float() @ of_class.float() > 0


def to_targets(images: Tensor, batch: Sequence[Objects]) -> list[Target]:
    """Boxes without area are left out."""
    height, width = images.shape[2:]

    def tensors(objects: Objects) -> tuple[Tensor, Tensor]:
        corners = torch.as_tensor(to_corners(objects.boxes), dtype=torch.float32, device=images.device)
        return corners, torch.as_tensor(objects.categories, dtype=torch.int64, device=images.device)

    targets = []
    for objects in batch:
        solid = objects[objects.boxes[:, 2:].min(axis=1) > MIN_SIDE]
        middles = centres(solid.boxes)
        learnt = ~solid.crowd & ((middles >= 0) & (middles < (width, height))).all(axis=1)
        targets.append(Target(*tensors(solid[learnt]), *tensors(solid[~learnt])))
    return targets
