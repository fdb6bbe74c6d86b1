"""SIFT and SURF keypoints of a band-passed view."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.formats.photos import Pixels
from malaria_bench.transfer.view import Plane, View, band_pass, mean_contrast

Method = Literal["sift", "surf"]
_TILE, _TILE_MARGIN = 1024, 48  # a detector's memory grows with the area that it is given
_PIXELS_PER_KEYPOINT = 100
_SURF_BORDER = 64


@dataclass(frozen=True)
class Keypoints:
    points: Floats  # (N, 2), on the resized view
    frames: NDArray[np.complex128]  # size and direction
    descriptors: Plane  # of unit length
    resize: Floats  # from the photo to the resized view


def _sift(image: Pixels) -> Floats:
    sift = cv2.SIFT.create(nfeatures=image.size // _PIXELS_PER_KEYPOINT)
    found, histograms = sift.detectAndCompute(image, None)
    if not found:
        return np.empty((0, 4 + 128))
    places = np.array([(*point.pt, point.size, np.radians(point.angle)) for point in found])
    return np.c_[places, np.sqrt(histograms)]  # RootSIFT


def _surf(image: Pixels) -> Floats:
    from mahotas.features.surf import surf

    # mahotas drops keypoints whose descriptor would pass the edge.
    padded = np.pad(image.astype(np.float64) - 128, _SURF_BORDER)
    rows = surf(padded, nr_octaves=2, threshold=1.0, max_points=image.size // _PIXELS_PER_KEYPOINT + 1)
    y, x, size, _, _, angle = rows[:, :6].T
    return np.c_[x - _SURF_BORDER, y - _SURF_BORDER, size, -angle, rows[:, 6:]]  # its angles run anticlockwise


# Each returns a row for a keypoint: x, y, size, direction in radians, then the descriptor.
_DETECTORS: dict[Method, Callable[[Pixels], Floats]] = {"sift": _sift, "surf": _surf}


def find_keypoints(view: View, side: int, method: Method) -> Keypoints:
    grey, seen, resize = view.fitted(side)
    (band,) = band_pass(seen, grey)
    spread = mean_contrast(band, seen) + 1e-4
    image = (128 + 127 * np.tanh(band / (4 * spread))).astype(np.uint8)
    parts = []
    for top, left in product(*(range(0, length, _TILE) for length in image.shape)):
        y, x = max(top - _TILE_MARGIN, 0), max(left - _TILE_MARGIN, 0)
        rows = _DETECTORS[method](image[y : top + _TILE + _TILE_MARGIN, x : left + _TILE + _TILE_MARGIN])
        rows[:, :2] += x, y
        parts.append(rows[(rows[:, :2] // _TILE * _TILE == (left, top)).all(axis=1)].astype(np.float32))
    found = np.concatenate(parts)
    places, descriptors = found[:, :4].astype(np.float64), found[:, 4:]
    descriptors = descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-9)
    return Keypoints(places[:, :2], places[:, 2] * np.exp(1j * places[:, 3]), descriptors, resize)
