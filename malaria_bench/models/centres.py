"""The `fast` detector: a heat map of centres at stride 8, with a box and a stage read off each peak."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as entropy
from torchvision.ops import box_area, box_convert

from malaria_bench.core.labels import Objects
from malaria_bench.models.backbones import Backbone
from malaria_bench.models.centre_targets import STRIDE, centre_targets
from malaria_bench.models.class_scores import share_among_classes
from malaria_bench.models.detector import Blueprint, Detector, Found

HEAD_WIDTH = 64
INITIAL_HEAT = 0.02
FITTING_IOU, FIT_SHARPNESS, FIT_WEIGHT = 0.5, 12, 0.5
FIT_POWER = 0.75  # of a box's rating, in its score
DOUBT_GROWTH = 0.3  # a box that may be off its parasite overlaps it more when it is a little too large


def _conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _reflect(maps: Tensor) -> Tensor:
    """In the diagonal that rises to the right. Doing it again undoes it."""
    return maps.flip(2, 3).mT


def _paired_iou(first: Tensor, second: Tensor) -> Tensor:
    inside = (first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])).clamp(min=0).prod(dim=1)
    return inside / (box_area(first) + box_area(second) - inside)


class CentreDetector(Detector):
    """All parasite classes share one heat map, so that a rare stage is found as readily as a common one.

    White cells have a second. A softmax then shares a peak's score among the classes of its map. Under
    `rate_boxes`, each cell also learns whether its own box fits, since a sure parasite may still be badly outlined.
    """

    map_of_class: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        classes, self.object_size = blueprint.classes, blueprint.object_size
        self.maps = classes.groups
        self.register_buffer("map_of_class", torch.tensor(self.maps), persistent=False)
        self.widths = [max(self.maps) + 1, 4 + blueprint.rate_boxes, len(self.maps)]
        self.backbone = Backbone(blueprint.backbone, (STRIDE, 2 * STRIDE), pretrained=blueprint.pretrained)
        if blueprint.pretrained:
            self.backbone.freeze_stem()
        fine, coarse = self.backbone.channels
        self.context = _conv_block(coarse, fine, 1)
        self.neck = _conv_block(fine, HEAD_WIDTH, 3)
        self.head = nn.Conv2d(HEAD_WIDTH, sum(self.widths), 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.zeros(sum(self.widths)))
        nn.init.constant_(self.head.bias[: self.widths[0]], math.log(INITIAL_HEAT))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Per cell: heat logits; the box as centre in pixels, log size over `object_size` and any rating; classes."""
        fine, coarse = self.backbone(images)
        features = self.neck(fine + functional.interpolate(self.context(coarse), size=fine.shape[2:]))
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 would tie scores and blur boxes
            heat, boxes, classes = self.head(features.float()).split(self.widths, dim=1)
        rows, columns = (torch.arange(cells, device=images.device) + 0.5 for cells in heat.shape[2:])
        centres = (boxes[:, :2] + torch.stack(torch.meshgrid(columns, rows, indexing="xy"))) * STRIDE
        return heat, torch.cat([centres, boxes[:, 2:]], dim=1), classes

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images)[-1]

    def heads(self) -> list[nn.Module]:
        return [self.context, self.neck, self.head]

    def losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        heat, boxes, classes = self(images)
        wanted = centre_targets(objects, self.maps, heat.shape[2:], images.device)
        count = max(wanted.objects, 1)
        # Quality focal loss (Li et al. 2020): cross-entropy to a soft target, weighted by the squared miss.
        misses = entropy(heat, wanted.heat, reduction="none")
        misses = misses * (heat.sigmoid() - wanted.heat) ** 2 * wanted.counted

        image, row, column = wanted.cells
        found, size = boxes[image, :, row, column], wanted.boxes[:, 2:]
        centre_error = 2 * (found[:, :2] - wanted.boxes[:, :2]).abs() / size
        size_error = (found[:, 2:4] - (size / self.object_size).log()).abs()
        rivals = self._own_map_only(classes[image, :, row, column], self.map_of_class[wanted.classes])
        class_error = functional.cross_entropy(rivals, wanted.classes, reduction="none")
        errors = {"box": (centre_error + size_error).sum(dim=1), "class": class_error}
        if self.blueprint.rate_boxes:
            overlap = _paired_iou(self._corners(found.detach()), box_convert(wanted.boxes, "cxcywh", "xyxy"))
            fits = ((overlap - FITTING_IOU) * FIT_SHARPNESS).sigmoid()
            errors["fit"] = FIT_WEIGHT * entropy(found[:, 4], fits, reduction="none")
        weighted = {name: (error * wanted.weights).sum() / count for name, error in errors.items()}
        return {"heat": misses.sum() / count} | weighted

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        heat, boxes, classes = self(images)
        return self._read_maps(heat, boxes, classes, min_score)

    def detect_twice(self, images: Tensor, min_score: float) -> list[Found]:
        """From the mean of the maps of each image and of its reflection, in which every stride falls elsewhere."""
        heat, boxes, classes = map(_reflect, self(_reflect(images)))
        corner = boxes.new_tensor([images.shape[3], images.shape[2]]).view(2, 1, 1)
        boxes = torch.cat([corner - boxes[:, [1, 0]], boxes[:, [3, 2]], boxes[:, 4:]], dim=1)
        heat, boxes, classes = ((one + two) / 2 for one, two in zip(self(images), (heat, boxes, classes), strict=True))
        return self._read_maps(heat, boxes, classes, min_score)

    def _read_maps(self, heat: Tensor, boxes: Tensor, classes: Tensor, min_score: float) -> list[Found]:
        values = torch.cat([boxes, classes], dim=1)
        return [self._read_peaks(*each, min_score) for each in zip(heat.sigmoid(), values, strict=True)]

    def _read_peaks(self, heat: Tensor, values: Tensor, min_score: float) -> Found:
        is_peak = (heat == functional.max_pool2d(heat, 3, 1, 1)) & (heat >= min_score)
        maps, rows, columns = is_peak.nonzero(as_tuple=True)
        # The nine cells around a peak vote, each by its squared heat.
        near = torch.arange(3, device=heat.device)
        near_rows, near_columns = rows[:, None, None] + near[:, None], columns[:, None, None] + near
        votes = functional.pad(heat, (1, 1, 1, 1))[maps[:, None, None], near_rows, near_columns] ** 2
        opinions = functional.pad(values, (1, 1, 1, 1))[:, near_rows, near_columns]
        agreed = ((opinions * votes).sum(dim=(2, 3)) / votes.sum(dim=(1, 2))).T

        boxes, classes = agreed.split(self.widths[1:], dim=1)
        # A label needs the likeliest box, or it would grow with each round, and the chance that a parasite is there.
        is_rated = self.blueprint.rate_boxes and not self.labelling
        fits = boxes[:, 4:].sigmoid() if is_rated else boxes.new_ones(len(boxes), 1)
        corners = self._corners(boxes, 1 + DOUBT_GROWTH * (1 - fits))
        chances = self._own_map_only(classes, maps).softmax(dim=1)
        scores = heat[maps, rows, columns, None] * fits**FIT_POWER * share_among_classes(chances)
        peaks, found_classes = (scores >= min_score).nonzero(as_tuple=True)
        return Found(corners[peaks], found_classes + 1, scores[peaks, found_classes])

    def _corners(self, boxes: Tensor, growth: Tensor | float = 1) -> Tensor:
        half = boxes[:, 2:4].exp() * growth * self.object_size / 2
        return torch.cat([boxes[:, :2] - half, boxes[:, :2] + half], dim=1)

    def _own_map_only(self, class_logits: Tensor, maps: Tensor) -> Tensor:
        return class_logits.masked_fill(self.map_of_class != maps[:, None], -math.inf)
