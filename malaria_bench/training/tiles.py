"""Batches of training tiles, from a bounded pool of decoded photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, Ints, centres, stretched, to_corners
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.augment import cut_tile, mirror, random_pose, restain
from malaria_bench.training.examples import Example
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings
from malaria_bench.training.working_photo import pad, working_pixels, working_shape

FIRST_PHOTOS = 16
PHOTOS_PER_STEP = 4  # while the pool fills, so that training starts at once
FEWEST_SWAPS = 0.5  # per step, once it is full and photos remain
STAIN_SPOTS = 40
OFF_CENTRE = 0.35
KNOWN_STEP, MOSTLY_KNOWN = 16, 0.75


@dataclass(frozen=True)
class _Photo:
    pixels: Pixels
    objects: Objects
    stain_spots: Floats
    known: Floats  # the corners of the part that can give a loss


class Tiles:
    """Tiles lie around an object, around a spot of stain that could pass for one, or anywhere.

    Under `whole_view`, a batch holds whole photos instead.
    """

    def __init__(self, examples: Sequence[Example], scale: Scale, settings: Settings, seed: int) -> None:
        self.scale, self.settings = scale, settings
        self.examples = [examples[index] for index in np.random.default_rng(seed).permutation(len(examples))]
        self.shapes = [working_shape(each.width, each.height, scale.zoom(each)) for each in self.examples]
        mean_bytes = 3 * np.mean([width * height for width, height in self.shapes])
        self.capacity = min(len(examples), max(1, int(settings.photo_memory_mb * 2**20 / mean_bytes)))
        views = [
            1 if settings.whole_view else max(1, width * height / settings.tile**2) for width, height in self.shapes
        ]
        self.steps_per_epoch = sum(views) / settings.batch
        # A run of known length reaches every photo. Under a time limit, decoding must leave time to learn.
        length = 0 if settings.max_time else settings.steps or self.steps_per_epoch
        needed = (len(examples) - self.capacity) / length if length else 0
        self.swaps = max(FEWEST_SWAPS, needed) if self.capacity < len(examples) else 0
        self.object_weights = _object_weights([example.objects for example in self.examples])
        self.photo_weights = np.array([weights.sum() for weights in self.object_weights])
        self.categories = max(int(example.objects.categories.max(initial=0)) for example in examples)
        self.decoded: dict[int, _Photo] = {}

    def pool(self, step: int) -> Ints:
        """The photos in use at a step."""
        size = min(self.capacity, FIRST_PHOTOS + PHOTOS_PER_STEP * step)
        return (int(step * self.swaps) + np.arange(size)) % len(self.examples)

    def reached(self, steps: int) -> int:
        """How many photos have been in the pool after that many steps."""
        return min(len(self.examples), int(steps * self.swaps) + len(self.pool(steps)))

    def batch(self, step: int, rng: np.random.Generator, size: int | None = None) -> tuple[Pixels, list[Objects]]:
        settings, pool, size = self.settings, self.pool(step), size or self.settings.batch
        for index in self.decoded.keys() - set(pool.tolist()):
            del self.decoded[index]
        if settings.whole_view:
            return self._whole_photos(pool, size, rng)
        tiles, objects = [], []
        for kind in rng.random(size):
            photo, centre = self._place(pool, kind, rng)
            centre = centre + rng.uniform(-OFF_CENTRE, OFF_CENTRE, 2) * settings.tile
            pose = random_pose(rng, settings.zoom_jitter)
            tile, inside = cut_tile(photo.pixels, photo.objects, centre, pose, settings.tile)
            tiles.append(restain(tile, rng, settings.colour_jitter))
            objects.append(inside)
        return np.stack(tiles), objects

    def _whole_photos(self, pool: Ints, size: int, rng: np.random.Generator) -> tuple[Pixels, list[Objects]]:
        chosen = rng.choice(pool, size, replace=len(pool) < size).tolist()
        width, height = np.max([self.shapes[index] for index in chosen], axis=0).tolist()
        views, objects = [], []
        for photo in map(self._photo, chosen):
            view, inside = mirror(photo.pixels, photo.objects) if rng.random() < 0.5 else (photo.pixels, photo.objects)
            views.append(pad(restain(view, rng, self.settings.colour_jitter), (width, height)))
            objects.append(inside)
        return np.stack(views), objects

    def _place(self, pool: Ints, kind: float, rng: np.random.Generator) -> tuple[_Photo, Floats]:
        if kind < self.settings.object_share and self.photo_weights[pool].any():
            index = int(pool[_draw(self.photo_weights[pool], rng)])
            photo = self._photo(index)
            return photo, centres(photo.objects.boxes)[_draw(self.object_weights[index], rng)]
        photo = self._photo(int(rng.choice(pool)))
        if kind < self.settings.object_share + self.settings.stain_share and len(photo.stain_spots):
            return photo, photo.stain_spots[int(rng.random() ** 2 * len(photo.stain_spots))]
        return photo, photo.known[:2] + rng.random(2) * (photo.known[2:] - photo.known[:2])

    def _photo(self, index: int) -> _Photo:
        if index not in self.decoded:
            example, shape = self.examples[index], self.shapes[index]
            pixels = working_pixels(example, self.scale, self.settings)
            boxes = stretched(example.objects.boxes, (example.width, example.height), shape)
            objects = Objects(boxes, example.objects.categories, example.objects.crowd)
            left, top, right, bottom = known = known_part(objects, shape, self.categories)
            spots = stain_spots(pixels[top:bottom, left:right]) + known[:2]
            self.decoded[index] = _Photo(pixels, objects, spots, np.array(known, float))
        return self.decoded[index]


def known_part(objects: Objects, shape: tuple[int, int], categories: int) -> tuple[int, int, int, int]:
    """The whole photo, unless crowds of every class hide much of it, as in a wide view with a narrow one's boxes."""
    crowds, (width, height) = objects[objects.crowd], shape
    xs, ys = np.arange(0, width, KNOWN_STEP) + 0.5, np.arange(0, height, KNOWN_STEP)[:, None] + 0.5
    hidden = np.zeros((max(categories, 1), len(ys), len(xs)), bool)
    for (left, top, right, bottom), category in zip(to_corners(crowds.boxes), crowds.categories, strict=True):
        hidden[category - 1] |= (left <= xs) & (xs <= right) & (top <= ys) & (ys <= bottom)
    rows, columns = (KNOWN_STEP * cells for cells in np.nonzero(~hidden.all(axis=0)))
    if not 0 < len(rows) < MOSTLY_KNOWN * hidden[0].size:
        return 0, 0, width, height
    return columns.min(), rows.min(), min(columns.max() + KNOWN_STEP, width), min(rows.max() + KNOWN_STEP, height)


def stain_spots(pixels: Pixels) -> Floats:
    """(N, 2) x, y of the small dark spots, darkest first: platelets, debris and parasites."""
    green = cv2.pyrDown(np.ascontiguousarray(pixels[..., 1]))
    darkness = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((9, 9), np.uint8))
    rows, columns = np.nonzero((darkness == cv2.dilate(darkness, np.ones((11, 11), np.uint8))) & (darkness > 0))
    darkest = np.argsort(255 - darkness[rows, columns], kind="stable")[:STAIN_SPOTS]
    return 2 * np.column_stack([columns[darkest], rows[darkest]]).astype(np.float64)


def _object_weights(every: Sequence[Objects]) -> list[Floats]:
    """A class is drawn by the square root of its count: rare stages come up often, without being learnt by heart."""
    single = np.concatenate([objects.categories[~objects.crowd] for objects in every])
    largest = max(int(objects.categories.max(initial=0)) for objects in every)
    weights = np.maximum(np.bincount(single, minlength=largest + 1), 1) ** -0.5
    return [weights[objects.categories] * ~objects.crowd for objects in every]


def _draw(weights: Floats, rng: np.random.Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))
