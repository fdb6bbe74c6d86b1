"""Refines a candidate map on the pixels, and decides whether to believe it. No keypoint is used here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.transfer.geometry import MODELS, Bend, Model, apply, fit, invert
from malaria_bench.transfer.tiles import Tiles, compare_tiles
from malaria_bench.transfer.view import View

T = TypeVar("T")

# Distances are in pixels of the canvas, which is 250 to 400 wide.
_SETTLED = 1.5
_GOOD_FIT = 0.4
_AGREES = 2.5
_PASSES = 5
_CLEAR_GAIN = 0.75
_NARROW = 0.2  # tiles along a strip this narrow cannot fix a freer map across it
_FEWEST_TILES = 10
_FEWEST_TILES_TO_BEND = 25
_FEWEST_DETAILS = 100
_LEAST_AGREEMENT = 0.6
_LEAST_CORRELATION = 0.55


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """A map, and what the pixels say of it."""

    matrix: Floats  # 3×3, from the source's pixel centres to the target's
    model: Model
    bend: Bend | None  # lens distortion that no matrix follows
    agreement: float  # the share of the overlap's tiles that fit best where the matrix puts them
    correlation: float  # of the two views over the overlap
    error: float  # in target pixels: three tiles in four lie this close to where `locate` puts them

    @property
    def confidence(self) -> float:
        """From 0 to 1. It ranks maps, and is no probability."""
        return self.agreement * self.correlation

    def locate(self, points: Floats) -> Floats:
        """Where (N, 2) points of the source lie in the target, with lens distortion followed."""
        moved = apply(self.matrix, points)
        return moved + self.bend(moved) if self.bend else moved

    def locate_back(self, points: Floats) -> Floats:
        return apply(invert(self.matrix), points - self.bend(points) if self.bend else points)


def _fit_robustly(
    solve: Callable[[Floats, Floats], T], predict: Callable[[T, Floats], Floats], inputs: Floats, outputs: Floats
) -> tuple[T, float]:
    """A fit that leaves stray tiles out, and the miss that three tiles in four stay within."""
    misses = np.zeros(len(inputs))
    for _ in range(3):
        kept = misses <= max(2.5 * np.median(misses), _GOOD_FIT)
        solution = solve(inputs[kept], outputs[kept])
        misses = np.linalg.norm(predict(solution, inputs) - outputs, axis=1)
    return solution, float(np.percentile(misses, 75))


def _simplest_fit(sources: Floats, targets: Floats) -> tuple[Model, Floats, float]:
    """A freer map must be needed, and must fit clearly better, since it strays sooner outside the overlap."""
    chosen, matrix, miss = MODELS[0], np.eye(3), np.inf
    length, breadth = np.linalg.svdvals(targets - targets.mean(axis=0))
    for model in MODELS if breadth > _NARROW * length else MODELS[:1]:
        if miss > _GOOD_FIT:
            freer, smaller = _fit_robustly(partial(fit, model), apply, sources, targets)
            if smaller < _CLEAR_GAIN * miss:
                chosen, matrix, miss = model, freer, smaller
    return chosen, matrix, miss


def _bend(tiles: Tiles, places: Floats, leftovers: Floats, miss: float) -> tuple[Bend | None, float]:
    if miss <= _GOOD_FIT or len(places) < _FEWEST_TILES_TO_BEND:
        return None, miss
    solve = partial(Bend.fit, to_canvas=tiles.to_canvas)
    bend, smaller = _fit_robustly(solve, Bend.on_canvas, places, leftovers)
    return (bend, smaller) if smaller < _CLEAR_GAIN * miss else (None, miss)


def _bears_out(tiles: Tiles, agreement: float) -> bool:
    return (
        agreement >= _LEAST_AGREEMENT and tiles.correlation >= _LEAST_CORRELATION and tiles.details >= _FEWEST_DETAILS
    )


def refine(source: View, target: View, matrix: Floats, passes: int = _PASSES) -> Alignment | None:
    """The map near that one which the pixels bear out, or None."""
    tiles = compare_tiles(source, target, matrix)
    if tiles is None or tiles.found.sum() < max(_FEWEST_TILES, len(tiles.found) / 4):
        return None
    centres = tiles.centres[tiles.found]
    sources = apply(invert(tiles.to_canvas @ matrix), centres)
    targets = centres + tiles.shifts[tiles.found]
    model, onto_canvas, miss = _simplest_fit(sources, targets)
    matrix = invert(tiles.to_canvas) @ onto_canvas
    places = apply(onto_canvas, sources)
    agreeing = int((np.linalg.norm(targets - places, axis=1) < _AGREES).sum())
    if agreeing < _FEWEST_TILES:
        return None
    if passes > 1 and np.abs(places - centres).max() >= _SETTLED:
        return refine(source, target, matrix, passes - 1)

    agreement = agreeing / len(tiles.found)
    if not _bears_out(tiles, agreement):
        return None
    bend, miss = _bend(tiles, places, targets - places, miss)
    return Alignment(
        matrix=matrix / matrix[2, 2],
        model=model,
        bend=bend,
        agreement=agreement,
        correlation=tiles.correlation,
        error=float(miss / tiles.to_canvas[0, 0]),
    )
