"""Iterative class activation maps: look, erase what was found, and look again."""

from collections.abc import Callable

import cv2
import numpy as np

from malaria_bench.formats.photos import Pixels
from malaria_bench.training.diagnosis import Activation

Look = Callable[[Pixels], tuple[float, Activation]]
ERASED_LEVEL = 0.5  # of the map's maximum


def icam(pixels: Pixels, first: Activation, look: Look, *, rounds: int, stop_score: float, decay: float) -> Activation:
    """The sum of decay^-s × CAM over the rounds s in which the photo still scores above `stop_score`."""
    total, latest = first.copy(), first
    erased, fill = pixels.copy(), np.median(pixels[::4, ::4], axis=(0, 1))
    for round_ in range(1, rounds):
        erased[strongest_region(latest)] = fill
        score, latest = look(erased)
        if score <= stop_score:
            break
        total += latest / decay**round_
    return total


def strongest_region(activation: Activation) -> np.ndarray:
    """The connected pixels around the maximum that reach half of it."""
    _, regions = cv2.connectedComponents((activation >= ERASED_LEVEL * activation.max()).astype(np.uint8))
    return regions == regions.flat[activation.argmax()]
