"""Maps between views. A map is a 3×3 matrix on (x, y, 1), and the centre of the top-left pixel is (0, 0)."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats

Size = tuple[int, int]  # width, height
Model = Literal["similarity", "affine", "homography"]
MODELS: tuple[Model, ...] = ("similarity", "affine", "homography")


def apply(matrix: Floats, points: Floats) -> Floats:
    """Move (..., 2) points."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / moved[..., 2:]


def invert(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), np.float64)


def similarity(factor: complex, shift: complex = 0) -> Floats:
    """The map z -> factor × z + shift, for z = x + iy."""
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1.0]])


def resizing(old: Size, new: Size) -> Floats:
    """The map from an image to its resized copy."""
    x, y = new[0] / old[0], new[1] / old[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def middle(size: Size) -> Floats:
    return (np.array(size, np.float64) - 1) / 2


def outline(size: Size) -> Floats:
    """The four outer corners of an image."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.array(size, np.float64) - 0.5


def jacobians(matrix: Floats, points: Floats) -> Floats:
    """The map's (..., 2, 2) linear part at each point."""
    depth = points @ matrix[2, :2] + matrix[2, 2]
    return (matrix[:2, :2] - apply(matrix, points)[..., None] * matrix[2, :2]) / depth[..., None, None]


def scale_and_turn(matrix: Floats, point: Floats) -> tuple[float, float]:
    """The magnification at a point, and the rotation in degrees, clockwise on the screen."""
    (a, b), (c, d) = jacobians(matrix, point)
    return float(np.sqrt(abs(a * d - b * c))), float(np.degrees(np.arctan2(c - b, a + d)))


def overlap(matrix: Floats, source: Size, target: Size) -> Floats:
    """The (N, 2) polygon of the target that the source also shows. Empty if there is none or the map folds."""
    if np.linalg.det(matrix) <= 0 or (outline(source) @ matrix[2, :2] + matrix[2, 2] <= 0).any():
        return np.empty((0, 2))
    polygon = apply(matrix, outline(source))
    for axis in (0, 1):
        polygon = _cut(polygon, polygon[:, axis] + 0.5)
        polygon = _cut(polygon, target[axis] - 0.5 - polygon[:, axis])
    return polygon


def _cut(polygon: Floats, depths: Floats) -> Floats:
    """Keep the part of a convex polygon where the depth, given at its corners, is positive."""
    corners = []
    for this in range(len(polygon)):
        last = this - 1
        if depths[last] * depths[this] < 0:
            share = depths[last] / (depths[last] - depths[this])
            corners.append(polygon[last] + share * (polygon[this] - polygon[last]))
        if depths[this] >= 0:
            corners.append(polygon[this])
    return np.array(corners).reshape(-1, 2)


def area(polygon: Floats) -> float:
    return cv2.contourArea(polygon.astype(np.float32)) if len(polygon) else 0.0


def fit(model: Model, sources: Floats, targets: Floats) -> Floats:
    """The least-squares map of that kind."""
    if model == "homography":
        matrix = cv2.findHomography(sources, targets)[0]
        return fit("affine", sources, targets) if matrix is None else np.asarray(matrix, np.float64)
    ones = np.ones(len(sources))
    if model == "affine":
        return np.vstack([np.linalg.lstsq(np.c_[sources, ones], targets)[0].T, [0, 0, 1]])
    return similarity(*np.linalg.lstsq(np.c_[sources @ [1, 1j], ones], targets @ [1, 1j])[0])


@dataclass(frozen=True)
class Bend:
    """Small shifts over a view, as a cubic polynomial of the place: enough for barrel and pincushion distortion."""

    to_canvas: Floats  # a zoom and a shift, from the view to where the polynomial was fitted
    low: Floats
    high: Floats
    weights: Floats

    @classmethod
    def fit(cls, places: Floats, shifts: Floats, to_canvas: Floats) -> "Bend":
        low, high = places.min(axis=0) - 1, places.max(axis=0) + 1
        weights = np.linalg.lstsq(_cubic_terms(places, low, high), shifts, rcond=1e-2)[0]
        return cls(to_canvas, low, high, weights.astype(np.float64))

    def on_canvas(self, places: Floats) -> Floats:
        return _cubic_terms(places, self.low, self.high) @ self.weights

    def __call__(self, points: Floats) -> Floats:
        return self.on_canvas(apply(self.to_canvas, points)) / self.to_canvas[0, 0]


def _cubic_terms(places: Floats, low: Floats, high: Floats) -> Floats:
    # Held constant a little past the measured places, where a cubic would run away.
    x, y = np.clip(2 * (places - low) / (high - low) - 1, -1.15, 1.15).T
    return np.stack([x**i * y**j for i in range(4) for j in range(4 - i)], axis=1)
