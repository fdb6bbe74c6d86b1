"""Aids to photographing a region again: find a patch, calibrate an offset, and follow the patch as the stage moves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.errors import InputError
from malaria_bench.formats.photos import Pixels
from malaria_bench.formats.tables import read_table
from malaria_bench.transfer.geometry import Size, apply, middle, outline, scale_and_turn
from malaria_bench.transfer.keypoints import Method
from malaria_bench.transfer.refinement import Alignment, refine
from malaria_bench.transfer.registration import NoMap, Searchable, register_views

Point = tuple[float, float]
_ARRIVED = 0.01  # of the frame's width
_READINGS = ("first_x", "first_y", "second_x", "second_y")
_CENTRED = 2.0  # pixels: views this close to each other's centre say nothing of the stage's scale
_GREATEST_LEVERAGE = 4.0


@dataclass(frozen=True)
class Sighting:
    """Where a patch lies in a view, in the view's pixels."""

    centre: Floats
    offset: Floats  # of that centre from the view's
    corners: Floats
    scale: float
    rotation: float
    confidence: float


def _sighting(matrix: Floats, patch: Size, view: Size, confidence: float) -> Sighting:
    centre = apply(matrix, middle(patch))
    scale, rotation = scale_and_turn(matrix, middle(patch))
    return Sighting(centre, centre - middle(view), apply(matrix, outline(patch)), scale, rotation, confidence)


def find_patch(patch: Pixels, view: Pixels, method: Method = "sift") -> Sighting | NoMap:
    """Find a high-magnification photo in a wider view, such as a whole one at 100x."""
    small, wide = Searchable(patch), Searchable(view)
    found = register_views(small, wide, method)
    return found if isinstance(found, NoMap) else _sighting(found.matrix, small.size, wide.size, found.confidence)


@dataclass(frozen=True)
class Offset:
    """How the view changes from one lens or microscope to another: medians over the matched pairs."""

    pixels: Floats  # where the first view's centre lands, from the second view's centre
    spread: float  # the median distance of a pair from that
    scale: float
    rotation: float
    stage: Floats | None  # add to the first stage's reading to centre the same spot on the second
    pairs: int
    unmatched: dict[int, str]  # why, by the pair's number from 1


def read_readings(path: Path) -> Floats:
    table = read_table(path, columns={name: (name,) for name in _READINGS}, required=_READINGS)
    readings = np.stack([table.numbers(name) for name in _READINGS], axis=1)
    if not (whole := np.isfinite(readings).all(axis=1)).all():
        raise InputError(table.place(int(whole.argmin())), "lacks a stage reading", "Give all four numbers.")
    return readings


def _stage_offset(readings: Floats, offsets: Floats) -> Floats:
    """Regress the change of reading on the pixel offset, which also learns the stage's units and directions."""
    design = np.c_[np.ones(len(offsets)), offsets]
    inverse = np.linalg.inv(design.T @ design + np.diag([0, _CENTRED**2, _CENTRED**2]))
    if inverse[0, 0] > _GREATEST_LEVERAGE:
        fix = "Add pairs in which the spot is centred, or lies on other sides of the centre."
        raise InputError("stage readings", "do not show how far the stage moves for a pixel", fix)
    return (inverse @ design.T @ (readings[:, 2:] - readings[:, :2]))[0]


def fit_offset(
    pairs: Iterable[tuple[Pixels, Pixels]], readings: Floats | None = None, method: Method = "sift"
) -> Offset | NoMap:
    """Calibrate from views of the same spots through two lenses, or two microscopes.

    `readings` has a row for each pair: the first stage's x and y, then the second's.
    """
    results = [find_patch(first, second, method) for first, second in pairs]
    if readings is not None and len(readings) != len(results):
        cause = f"have {len(readings)} rows for {len(results)} pairs of photos"
        raise InputError("stage readings", cause, "Give one row for each pair, in their order.")
    unmatched = {number: each.reason for number, each in enumerate(results, 1) if isinstance(each, NoMap)}
    seen = [each for each in results if isinstance(each, Sighting)]
    if not seen:
        return NoMap(unmatched.get(1, "there is no pair of views"))
    offsets = np.array([each.offset for each in seen])
    typical = np.median(offsets, axis=0)
    turns = np.exp(1j * np.radians([each.rotation for each in seen]))
    return Offset(
        pixels=typical,
        spread=float(np.median(np.linalg.norm(offsets - typical, axis=1))),
        scale=float(np.median([each.scale for each in seen])),
        rotation=float(np.angle(turns.sum(), deg=True)),
        stage=None if readings is None else _stage_offset(readings[list(map(bool, results))], offsets),
        pairs=len(seen),
        unmatched=unmatched,
    )


@dataclass(frozen=True)
class Guidance:
    centre: Floats  # of the patch, in the frame
    in_sight: bool  # False where the place is only reckoned from how the frames moved
    move: Floats  # in the frame's pixels, right and down
    advice: str


def _advice(move: Floats, tolerance: float) -> str:
    parts = [
        f"{directions[int(distance > 0)]} {abs(distance):.0f} px"
        for distance, directions in zip(move, (("left", "right"), ("up", "down")), strict=True)
        if abs(distance) > tolerance
    ]
    return f"move {' and '.join(parts)}" if parts else "stop: the patch is in place"


def follow_patch(
    patch: Pixels,
    frames: Iterable[Pixels],
    *,
    aim: Point = (0, 0),
    inverted: bool = False,
    method: Method = "sift",
) -> Iterator[Guidance | NoMap]:
    """For each frame as it arrives, the move that brings the patch to `aim`, an offset from the frame's centre.

    The move is the picture's. Where the optics are `inverted`, the stage goes the other way, and so does the advice.
    """
    wanted = Searchable(patch)
    last: tuple[Searchable, Floats] | None = None
    for frame in map(Searchable, frames):
        expected = None
        if last and not isinstance(drift := register_views(last[0], frame, method), NoMap):
            expected = drift.matrix @ last[1]
        found: Alignment | NoMap | None = None if expected is None else refine(wanted, frame, expected)
        found = found or register_views(wanted, frame, method)
        if isinstance(found, Alignment):
            last = frame, found.matrix
        elif expected is not None:
            last = frame, expected
        else:
            yield found
            continue
        centre = apply(last[1], middle(wanted.size))
        move = (middle(frame.size) + aim - centre) * (-1 if inverted else 1)
        yield Guidance(centre, bool(found), move, _advice(move, _ARRIVED * frame.size[0]))
