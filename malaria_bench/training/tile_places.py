"""Where in a photo tiles lie: around an object, around a spot of stain that could pass for one, or anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, Ints, centres, covers_grid
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import Pixels

STAIN_SPOTS = 40
KNOWN_STEP, MOSTLY_KNOWN = 16, 0.75


@dataclass(frozen=True)
class TiledPhoto:
    pixels: Pixels
    objects: Objects
    centres: Floats
    running_weights: Floats  # of the objects
    stain_spots: Floats
    known: Floats  # the corners of the part that can give a loss

    @classmethod
    def of(cls, pixels: Pixels, objects: Objects, class_weights: Floats) -> "TiledPhoto":
        left, top, right, bottom = known = known_part(objects, (pixels.shape[1], pixels.shape[0]), len(class_weights))
        spots = stain_spots(pixels[top:bottom, left:right]) + known[:2]
        running = object_weights(objects, class_weights).cumsum()
        return cls(pixels, objects, centres(objects.boxes), running, spots, np.array(known, float))

    def place(self, chances: Floats, *, on_object: bool, on_stain: bool) -> Floats:
        """x, y for two `chances` from 0 to 1."""
        if on_object:
            return self.centres[by_weight(self.running_weights, chances[0])]
        if on_stain and len(self.stain_spots):
            return self.stain_spots[int(chances[0] ** 2 * len(self.stain_spots))]
        return self.known[:2] + chances * (self.known[2:] - self.known[:2])


def known_part(objects: Objects, shape: tuple[int, int], categories: int) -> tuple[int, int, int, int]:
    """The whole photo, unless crowds of every class hide much of it, as in a wide view with a narrow one's boxes."""
    crowds, (width, height) = objects[objects.crowd], shape
    xs, ys = (np.arange(0.5, side, KNOWN_STEP, dtype=np.float64) for side in shape)
    hidden = np.zeros((max(categories, 1), len(ys), len(xs)), bool)
    for box, category in zip(crowds.boxes, crowds.categories, strict=True):
        hidden[category - 1] |= covers_grid(box, xs, ys[:, None])
    rows, columns = (KNOWN_STEP * cells for cells in np.nonzero(~hidden.all(axis=0)))
    if not 0 < len(rows) < MOSTLY_KNOWN * hidden[0].size:
        return 0, 0, width, height
    return columns.min(), rows.min(), min(columns.max() + KNOWN_STEP, width), min(rows.max() + KNOWN_STEP, height)


def stain_spots(pixels: Pixels) -> Floats:
    """(N, 2) x, y of the small dark spots, darkest first: platelets, debris and parasites."""
    green = cv2.pyrDown(cv2.extractChannel(pixels, 1))
    darkness = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((9, 9), np.uint8))
    peaks = np.flatnonzero((darkness == cv2.dilate(darkness, np.ones((11, 11), np.uint8))) & (darkness > 0))
    darkest = peaks[np.argsort(255 - darkness.ravel()[peaks], kind="stable")[:STAIN_SPOTS]]
    return 2.0 * np.column_stack(np.divmod(darkest, darkness.shape[1])[::-1])


def class_weights(every: Sequence[Objects]) -> Floats:
    """A class is drawn by the square root of its count: rare stages come up often, without being learnt by heart."""
    categories = np.concatenate([objects.categories for objects in every])
    single = categories[~np.concatenate([objects.crowd for objects in every])]
    return np.maximum(np.bincount(single - 1, minlength=categories.max(initial=0)), 1) ** -0.5


def object_weights(objects: Objects, of_classes: Floats) -> Floats:
    return of_classes[objects.categories - 1] * ~objects.crowd


def by_weight(running_weights: Floats, chances: Floats) -> Ints:
    """A position for each chance from 0 to 1, given the cumulative sum of the weights."""
    return running_weights.searchsorted(chances * running_weights[-1], side="right")
