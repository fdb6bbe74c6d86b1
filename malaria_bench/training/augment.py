"""Random changes of pose and stain that leave a parasite a parasite."""

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, centres, from_centres, mapped_sizes, to_corners
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.working_photo import BACKGROUND, PADDING

_LEVELS = np.arange(256)[:, None] / BACKGROUND


def random_pose(rng: np.random.Generator, zoom_jitter: float) -> Floats:
    """A 2×2 map: any turn, mirrored or not, and a little zoom. Half are quarter turns, which keep boxes exact."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom = np.exp(zoom_jitter * (rng.uniform(-1, 1) + rng.uniform(-0.25, 0.25, (2, 1))))
    return turn * [1 - 2 * rng.integers(2), 1] * zoom


def cut_tile(pixels: Pixels, objects: Objects, centre: Floats, pose: Floats, side: int) -> tuple[Pixels, Objects]:
    """The square tile around `centre` under `pose`, and the boxes that reach into it, uncut."""
    shift = side / 2 - pose @ centre
    # OpenCV counts from the first pixel's middle, and boxes from its corner.
    matrix = np.column_stack([pose, shift + pose.sum(axis=1) / 2 - 0.5])
    tile = cv2.warpAffine(pixels, matrix, (side, side), flags=cv2.INTER_LINEAR, borderValue=PADDING)
    sizes = mapped_sizes(objects.boxes, objects.crowd, pose)
    boxes = from_centres(centres(objects.boxes) @ pose.T + shift, sizes)
    corners = to_corners(boxes)
    inside = (corners[:, :2].max(axis=1) < side) & (corners[:, 2:].min(axis=1) > 0)
    return np.asarray(tile, np.uint8), Objects(boxes, objects.categories, objects.crowd)[inside]


def mirror(pixels: Pixels, objects: Objects) -> tuple[Pixels, Objects]:
    boxes = objects.boxes.copy()
    boxes[:, 0] = pixels.shape[1] - boxes[:, 0] - boxes[:, 2]
    return np.ascontiguousarray(pixels[:, ::-1]), Objects(boxes, objects.categories, objects.crowd)


def restain(tile: Pixels, rng: np.random.Generator, strength: float) -> Pixels:
    """Vary how deep the stain is, the light, and the saturation."""
    depth = np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.08, 3)))
    light = np.exp(strength * (rng.normal(0, 0.06) + rng.normal(0, 0.03, 3)))
    saturation = np.exp(strength * rng.normal(0, 0.2))
    table = np.clip(_LEVELS**depth * BACKGROUND * light, 0, 255).round().astype(np.uint8)
    mixed = cv2.transform(cv2.LUT(tile, table[None]), np.eye(3) * saturation + (1 - saturation) / 3)
    return np.asarray(mixed, np.uint8)
