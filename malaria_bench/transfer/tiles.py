"""Compares two views on their pixels: lays one over the other, and finds where each tile of the overlap really fits."""

from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Flags, Floats
from malaria_bench.transfer.geometry import Size, apply, area, invert, overlap, scale_and_turn, similarity
from malaria_bench.transfer.view import Plane, View, band_pass, blur, mean_contrast

_CANVAS_AREAS = (256 * 192, 384 * 288)  # between these, a canvas is as fine as the coarser view
_LONGEST_CANVAS = 1024
_SMALLEST_OVERLAP = 40 * 40  # pixels of the coarser view
_TILES = 48
_SEARCH = 6
_BLURS = (1.2, 2.2, 3.5, 5.0)
_BOLDEST = 3.0  # times the mean contrast
_PLAIN = 0.25  # of the contrast of a well-filled tile
_FAINTEST_PEAK = 0.4
_RIDGE = 0.08  # the ratio of a peak's two curvatures, below which a tile only shows an edge


@dataclass(frozen=True)
class Tiles:
    """The tiles of the overlap that show something, on a canvas that both views were moved onto."""

    to_canvas: Floats  # from the target
    centres: Floats
    shifts: Floats  # from the source's place to the target's
    found: Flags  # whether the tile has one clear best place
    correlation: float
    details: float  # how many independent details the overlap holds


def _canvas(matrix: Floats, source: Size, target: Size) -> tuple[Floats, Size] | None:
    shared = overlap(matrix, source, target)
    if not area(shared):
        return None
    scale, _ = scale_and_turn(matrix, apply(invert(matrix), shared.mean(axis=0)))
    coarser_pixel = max(scale, 1)
    if area(shared) < _SMALLEST_OVERLAP * coarser_pixel**2:
        return None
    corner, extent = shared.min(axis=0), np.ptp(shared, axis=0)
    pixels = np.clip(area(shared) / coarser_pixel**2, *_CANVAS_AREAS)
    zoom = min(np.sqrt(pixels / area(shared)), 2 / coarser_pixel, _LONGEST_CANVAS / extent.max())
    width, height = np.ceil(extent * zoom).astype(int)
    return similarity(zoom, -zoom * complex(*corner)), (width, height)


def _capped(band: Plane, seen: Plane) -> Plane:
    limit = _BOLDEST * mean_contrast(band, seen)
    return band.clip(-limit, limit)


def _correlation(first: Plane, second: Plane) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


def _roughness(band: Plane) -> float:
    """The mean squared spatial frequency."""
    slopes = sum(cv2.norm(np.diff(band, axis=axis), cv2.NORM_L2SQR) for axis in (0, 1))
    return slopes / (cv2.norm(band, cv2.NORM_L2SQR) + 1e-12)


def _soften(sharp: Plane, soft: Plane) -> Plane:
    """Blur the sharper view for as long as that makes it more like the other."""
    best = sharp
    for sigma in _BLURS:
        blurred = blur(sharp, sigma)
        if _correlation(blurred, soft) <= _correlation(best, soft):
            break
        best = blurred
    return best


def _peak(scores: Plane) -> tuple[float, float] | None:
    """The maximum of a correlation surface, between pixels. None if it is faint, on the border or a ridge."""
    _, height, _, (x, y) = cv2.minMaxLoc(scores)
    if height < _FAINTEST_PEAK or not (0 < x < 2 * _SEARCH and 0 < y < 2 * _SEARCH):
        return None
    (a, up, b), (left, top, right), (c, down, d) = scores[y - 1 : y + 2, x - 1 : x + 2].tolist()
    xx, yy, xy = 2 * top - left - right, 2 * top - up - down, (b + c - a - d) / 4
    determinant = xx * yy - xy**2
    if determinant <= _RIDGE * (xx + yy) ** 2:
        return None
    along_x, along_y = (right - left) / 2, (down - up) / 2
    return (
        x - _SEARCH + (yy * along_x - xy * along_y) / determinant,
        y - _SEARCH + (xx * along_y - xy * along_x) / determinant,
    )


def _grid(seen: Plane) -> tuple[list[tuple[slice, slice]], int]:
    side = max(12, int(np.sqrt(seen.sum() / _TILES)))
    starts = []
    for length in seen.shape:
        room = length - 2 * _SEARCH
        starts.append(np.linspace(_SEARCH, _SEARCH + room - side, round(room / side) * (room >= side)).astype(int))
    tiles = [(slice(top, top + side), slice(left, left + side)) for top in starts[0] for left in starts[1]]
    return [tile for tile in tiles if cv2.mean(seen[tile])[0] > 0.75], side


def compare_tiles(source: View, target: View, matrix: Floats) -> Tiles | None:
    """None where the map leaves too little overlap to compare."""
    canvas = _canvas(matrix, source.size, target.size)
    if canvas is None:
        return None
    to_canvas, size = canvas
    (moved, seen), (fixed, also_seen) = source.sample(to_canvas @ matrix, size), target.sample(to_canvas, size)
    seen *= also_seen
    tiles, side = _grid(seen)
    if not tiles:
        return None
    moved, fixed = band_pass(seen, moved, fixed)
    moved = _soften(moved, fixed)
    fixed = _soften(fixed, moved)

    contrast = np.array([[cv2.norm(band[tile]) for tile in tiles] for band in (moved, fixed)])
    filled = (contrast >= _PLAIN * np.percentile(contrast, 75, axis=1, keepdims=True)).any(axis=0)
    centres, peaks = [], []
    for (rows, columns), shows_something in zip(tiles, filled, strict=True):
        if shows_something:
            around = fixed[rows.start - _SEARCH : rows.stop + _SEARCH, columns.start - _SEARCH : columns.stop + _SEARCH]
            peaks.append(_peak(np.asarray(cv2.matchTemplate(around, moved[rows, columns], cv2.TM_CCOEFF_NORMED))))
            centres.append((columns.start + (side - 1) / 2, rows.start + (side - 1) / 2))
    return Tiles(
        to_canvas,
        centres=np.array(centres),
        shifts=np.array([peak or (0.0, 0.0) for peak in peaks]),
        found=np.array([peak is not None for peak in peaks]),
        # Uncapped, a scale bar outweighs the cells of a faint view. Capped, a sparse film loses its few spots.
        correlation=max(_correlation(moved, fixed), _correlation(_capped(moved, seen), _capped(fixed, seen))),
        details=len(peaks) * side**2 * min(_roughness(moved), _roughness(fixed)) / (4 * np.pi),
    )
