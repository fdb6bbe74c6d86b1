"""Tiled detection on a photo of any size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import msgspec
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from malaria_bench.core.boxes import Flags, Floats, Ints, clip, from_corners, stretched
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import Pixels
from malaria_bench.models.detector import Detector, Found
from malaria_bench.training.device import Compute
from malaria_bench.training.settings import Settings
from malaria_bench.training.working_photo import ALIGNMENT, as_seen, pad, without_surround

WINDOW = 1536
MARGIN = 96  # context that a window sees beyond the part that it answers for
SEAM = 8  # both windows answer this near a seam, so that neither can leave a parasite to the other


@dataclass(frozen=True)
class Boxes:
    """One photo's detections, best first."""

    boxes: Floats
    categories: Ints
    scores: Floats

    def __getitem__(self, keep: Flags) -> "Boxes":
        return Boxes(self.boxes[keep], self.categories[keep], self.scores[keep])

    def as_objects(self) -> Objects:
        return Objects(self.boxes, self.categories, np.zeros(len(self.boxes), bool))


@dataclass(frozen=True)
class Span:
    start: int
    stop: int
    answers_from: float
    answers_to: float


def spans(length: int, window: int = WINDOW) -> list[Span]:
    """Overlapping windows of about equal size along one side. All start on the network's grid."""
    count = 1 if length <= window else math.ceil(length / (window - 2 * MARGIN))
    seams = [round(length * index / count / ALIGNMENT) * ALIGNMENT for index in range(1, count)]
    return [
        Span(int(max(0, start - MARGIN)), int(min(length, stop + MARGIN)), start - SEAM, stop + SEAM)
        for start, stop in zip([-np.inf, *seams], [*seams, np.inf], strict=True)
    ]


@dataclass(frozen=True)
class Finder:
    detector: Detector
    compute: Compute
    settings: Settings
    window: int = WINDOW

    def with_one_look(self) -> "Finder":
        return replace(self, settings=msgspec.structs.replace(self.settings, second_look_mp=0))

    @torch.inference_mode()
    def find(self, working: Pixels, size: tuple[int, int]) -> Boxes:
        """Detect in a photo that is resized to the working scale. Boxes fit its original (width, height)."""
        height, width = working.shape[:2]
        left, top, right, bottom = (0, 0, width, height) if self.settings.whole_view else without_surround(working)
        padded = pad(as_seen(working, self.settings)[top:bottom, left:right])
        side = max(padded.shape) if self.settings.whole_view else self.window
        windows = product(spans(padded.shape[0], side), spans(padded.shape[1], side))
        is_small = padded[..., 0].size <= self.settings.second_look_mp * 10**6
        detect = self.detector.detect_twice if is_small else self.detector.detect
        parts = [self._find_in_window(detect, padded, *window) for window in windows]
        corners, categories, scores = (torch.cat(column) for column in zip(*parts, strict=True))
        kept = batched_nms(corners, scores, categories, self.settings.nms_iou)
        in_photo = corners[kept].double().numpy() + [left, top] * 2
        boxes = clip(from_corners(stretched(in_photo, (width, height), size)), *size).round(1)
        found = Boxes(boxes, categories[kept].numpy(), scores[kept].double().numpy().round(4))
        return found[boxes[:, 2:].min(axis=1) > 0]

    def _find_in_window(
        self, detect: Callable[[Tensor, float], list[Found]], pixels: Pixels, down: Span, across: Span
    ) -> Found:
        window = np.ascontiguousarray(pixels[None, down.start : down.stop, across.start : across.stop])
        with self.compute.autocast():
            (found,) = detect(self.compute.images(window), self.settings.min_score)
        corners = found.corners.float().cpu() + torch.tensor([across.start, down.start] * 2)
        x, y = ((corners[:, :2] + corners[:, 2:]) / 2).T
        own = (across.answers_from <= x) & (x < across.answers_to) & (down.answers_from <= y) & (y < down.answers_to)
        return Found(corners[own], found.categories.cpu()[own], found.scores.float().cpu()[own])
