"""From an activation map to boxes."""

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, from_centres
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.diagnosis import Activation

# Snapping tries these multiples of the box's side, with the centre moved by up to REACH of it.
SIZES = (0.95, 1.1, 1.25, 1.4)
REACH = 0.25
# As shares of half a box: the band just inside a cell's edge, and the band just outside.
INSIDE, EDGE, OUTSIDE = 0.6, 0.86, 1.1
MIN_CONTRAST = 12  # grey levels across the edge. A thick film's parasites have no cell around them, and stay put.


def otsu_peaks(activation: Activation, *, erosion: int, distance: int, floor: float) -> Floats:
    """The peaks inside the regions that Otsu's threshold keeps, once those are eroded."""
    if activation.max() <= floor:
        return np.empty((0, 2))
    levels = (255 * (activation - activation.min()) / (np.ptp(activation) or 1)).round().astype(np.uint8)
    _, kept = cv2.threshold(levels, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    inside = cv2.erode(kept, np.ones((erosion, erosion), np.uint8))
    return peaks(np.asarray(activation * inside, np.float32), distance=distance, floor=floor)


def peaks(activation: Activation, *, distance: int, floor: float) -> Floats:
    """(N, 2) x, y of the local maxima above `floor`, strongest first and at least `distance` apart."""
    square = np.ones((2 * distance - 1, 2 * distance - 1), np.uint8)
    rows, columns = np.nonzero((activation == cv2.dilate(activation, square)) & (activation > floor))
    taken, found = np.zeros(activation.shape, bool), []
    for index in np.argsort(-activation[rows, columns], kind="stable"):  # a flat top has many maxima
        y, x = rows[index], columns[index]
        if not taken[y, x]:
            taken[max(0, y - distance + 1) : y + distance, max(0, x - distance + 1) : x + distance] = True
            found.append((x + 0.5, y + 0.5))
    return np.reshape(found, (-1, 2))


def squares(points: Floats, side: float) -> Floats:
    return from_centres(points, np.full_like(points, side))


def snapped(points: Floats, side: float, pixels: Pixels) -> Floats:
    """Each square, moved and resized to the round, dark outline that fits best near it.

    A map peaks on the stain, which can lie anywhere in the cell that an expert would box.
    """
    green, reach = np.ascontiguousarray(pixels[..., 1]), round(REACH * side)
    radius = round(side * max(SIZES) * OUTSIDE / 2)
    outlines = [_outline(side * size, radius) for size in SIZES]
    boxes = []
    for x, y in points:
        around = cv2.getRectSubPix(green, (2 * (radius + reach) + 1,) * 2, (x - 0.5, y - 0.5)).astype(np.float32)
        middle = around[radius : radius + 2 * reach + 1, radius : radius + 2 * reach + 1]
        levelled = np.maximum(around, np.median(middle))  # or the darkest stain would win again
        fits = np.stack([cv2.matchTemplate(levelled, outline, cv2.TM_CCORR) for outline in outlines])
        size, down, across = np.unravel_index(fits.argmax(), fits.shape)
        fitted = squares(np.array([[x + across - reach, y + down - reach]]), side * SIZES[size])
        boxes.append(fitted if fits.max() >= MIN_CONTRAST else squares(np.array([[x, y]]), side))
    return np.concatenate([np.empty((0, 4)), *boxes])


def _outline(side: float, radius: int) -> Activation:
    distance = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) / (side / 2)
    inside, outside = (distance > INSIDE) & (distance <= EDGE), (distance > EDGE) & (distance <= OUTSIDE)
    return np.asarray(outside / max(outside.sum(), 1) - inside / max(inside.sum(), 1), np.float32)
