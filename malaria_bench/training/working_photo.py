"""A photo as the network sees it, in training and in prediction alike."""

import cv2
import numpy as np

from malaria_bench.core.boxes import Flags
from malaria_bench.formats.photos import Pixels, decode
from malaria_bench.training.examples import Example
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings

BACKGROUND = 200  # the grey that a film's clear background is brought to
PADDING = (115, 115, 115)  # beyond the photo's edge: about ImageNet's mean, as a convolution's own padding is
ALIGNMENT = 32  # the coarsest stride that a backbone needs its input's sides to divide by
BLACK = 1 / 6  # of the brightness of a film's clear background
_SAMPLED = 8  # one pixel in so many, each way, stands for a photo's light


def working_shape(width: int, height: int, zoom: float) -> tuple[int, int]:
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def zoomed(example: Example, zoom: float) -> Pixels:
    return decode(example.read(), working_shape(example.width, example.height, zoom))


def working_pixels(example: Example, scale: Scale, settings: Settings) -> Pixels:
    return as_seen(zoomed(example, scale.zoom(example)), settings)


def as_seen(pixels: Pixels, settings: Settings) -> Pixels:
    """In the colours that a network trained under those settings expects."""
    return balance(pixels) if settings.balance_colour else pixels


def balance(pixels: Pixels) -> Pixels:
    """Undo the lamp's colour and the exposure, judged from the lit part of the frame."""
    sample = pixels[::_SAMPLED, ::_SAMPLED].reshape(-1, 3)
    brightness = sample.sum(axis=1)
    lit = sample[brightness >= np.percentile(brightness, 95) / 2]
    gains = BACKGROUND / np.maximum(np.percentile(lit, 75, axis=0), 16)
    return np.asarray(cv2.transform(pixels, np.diag(gains)), np.uint8)


def lit_part(pixels: Pixels) -> Flags:
    """Where a photo shows the film: not an eyepiece's dark surround, a black border or their rims."""
    bright = np.ascontiguousarray(pixels[::4, ::4].max(axis=2))
    dark = np.pad(bright < np.percentile(bright, 95) / 3, 1, constant_values=True).astype(np.uint8)
    surround = cv2.connectedComponents(dark)[1][1:-1, 1:-1] == 1  # the dark that reaches the edge
    reach = 2 * (min(bright.shape) // 40) + 3
    wider = cv2.dilate(surround.astype(np.uint8), np.ones((reach, reach), np.uint8))
    lit = cv2.resize(wider, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST) == 0
    return lit if lit.any() else ~lit


def without_surround(pixels: Pixels) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of all that is not black, with a margin, on the network's grid.

    Stricter than `lit_part`, since no parasite may be lost: a dark smear or a dim rim stays inside.
    """
    bright = pixels[::_SAMPLED, ::_SAMPLED].max(axis=2)
    shown = bright >= BLACK * np.percentile(bright, 95)
    columns, rows = (_SAMPLED * np.flatnonzero(shown.any(axis=axis)) // ALIGNMENT for axis in (0, 1))
    left, top = (max(0, int(cells[0]) - 1) * ALIGNMENT for cells in (columns, rows))
    right, bottom = ((int(cells[-1]) + 2) * ALIGNMENT for cells in (columns, rows))
    return left, top, min(right, pixels.shape[1]), min(bottom, pixels.shape[0])


def pad(pixels: Pixels, shape: tuple[int, int] | None = None) -> Pixels:
    """Extend to the right and down, to (width, height) if given, and on to the network's grid."""
    height, width = pixels.shape[:2]
    wide, high = (side + -side % ALIGNMENT for side in shape or (width, height))
    padded = cv2.copyMakeBorder(pixels, 0, high - height, 0, wide - width, cv2.BORDER_CONSTANT, value=PADDING)
    return np.asarray(padded, np.uint8)


def middle(pixels: Pixels, side: int) -> Pixels:
    """A copy of the central square, or of as much of it as the photo has."""
    top, left = (max(0, length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side].copy()
