"""A photo as the network sees it, in training and in prediction alike."""

import cv2
import numpy as np

from malaria_bench.formats.photos import Pixels

BACKGROUND = 200  # the grey that a film's clear background is brought to
PADDING = (115, 115, 115)  # beyond the photo's edge: about ImageNet's mean, as a convolution's own padding is


def working_shape(width: int, height: int, zoom: float) -> tuple[int, int]:
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def balance(pixels: Pixels) -> Pixels:
    """Undo the lamp's colour and the exposure, judged from the lit part of the frame."""
    sample = pixels[::8, ::8].reshape(-1, 3)
    brightness = sample.sum(axis=1)
    lit = sample[brightness >= np.percentile(brightness, 95) / 2]
    gains = BACKGROUND / np.maximum(np.percentile(lit, 75, axis=0), 16)
    return np.asarray(cv2.transform(pixels, np.diag(gains)), np.uint8)
