"""Tells whether boxes were drawn on a photo's stored pixels, or on the picture as its EXIF orientation turns it.

Labelling tools differ on this, and their files do not say.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, centres, clip, from_centres, to_corners
from malaria_bench.core.errors import InputError
from malaria_bench.data.builder import Frame
from malaria_bench.formats.orientation import boxes_to_stored, upright_size
from malaria_bench.formats.photos import BarePhoto, Pixels, bare_photo, decode
from malaria_bench.sources.own_splits import folders_that_differ
from malaria_bench.sources.records import RawField

_ENOUGH_BOXES, _ENOUGH_PHOTOS = 200, 48
_CLEAR_RATIO, _CLEAR_GREY_LEVELS, _CHANCES = 2.5, 4, 300
_MOST_SITES = 8  # more top folders than this are patients, with too few boxes each
_FRAMES: tuple[Frame, Frame] = ("stored", "upright")


def frame_by_size(field: RawField, photo: BarePhoto) -> Frame | None:
    """The only frame that has the size which the annotations declare, if there is one."""
    stored, upright = (photo.width, photo.height), upright_size(photo.width, photo.height, photo.orientation)
    if field.declared_size not in (None, stored, upright):
        declared = "×".join(map(str, field.declared_size or ()))
        cause = f"is {photo.width}×{photo.height} pixels, but its annotations were made on {declared}"
        raise InputError(
            field.photo, cause, "Use the photos that were annotated, or correct the size in the annotations."
        )
    if field.declared_size is None or stored == upright:
        return None
    return "stored" if field.declared_size == stored else "upright"


def stored_boxes(field: RawField, photo: BarePhoto, frame: Frame) -> Floats:
    orientation = photo.orientation if frame == "upright" else 1
    scale = np.tile(upright_size(photo.width, photo.height, orientation), 2) if field.normalised else 1
    return boxes_to_stored(field.objects.boxes * scale, photo.width, photo.height, orientation)


class FrameFinder:
    """Settles the frame once for each of a few sites, or else for all, and only if a photo leaves it open."""

    def __init__(self, fields: Sequence[RawField]) -> None:
        self._fields = fields
        self._lock = threading.Lock()
        self._folders = folders_that_differ([field.photo for field in fields])
        self._found: dict[tuple[str, ...], Frame | None] = {}

    def frame(self, field: RawField, photo: BarePhoto) -> Frame:
        by_size = frame_by_size(field, photo)
        if known := field.boxes_on or by_size:
            return known
        if np.allclose(stored_boxes(field, photo, "stored"), stored_boxes(field, photo, "upright")):
            return "stored"
        with self._lock:
            found = self._in(self._folders(field.photo)[: self._site_depth]) or self._in(())
        if found is None:
            cause = f"has EXIF orientation {photo.orientation}, and nothing shows which way up its boxes were drawn"
            fix = "Pass `--boxes-on upright` if the labelling tool turned the photos, or else `--boxes-on stored`."
            raise InputError(field.photo, cause, fix)
        return found

    @cached_property
    def _site_depth(self) -> int:
        return int(len({self._folders(field.photo)[:1] for field in self._fields}) <= _MOST_SITES)

    def _in(self, site: tuple[str, ...]) -> Frame | None:
        if site not in self._found:
            self._found[site] = _search(each for each in self._fields if self._folders(each.photo)[: len(site)] == site)
        return self._found[site]


def _search(fields: Iterable[RawField]) -> Frame | None:
    measured: list[Floats] = []
    for field in fields:
        if not len(field.objects) or (photo := bare_photo(field.photo.read_bytes(), field.photo)).orientation == 1:
            continue
        if by_size := frame_by_size(field, photo):
            return by_size
        readings = [stored_boxes(field, photo, frame)[:_ENOUGH_BOXES] for frame in _FRAMES]
        measured.append(measure_contrasts(decode(photo.content, where=field.photo), readings, seed=len(measured)))
        if len(measured) == _ENOUGH_PHOTOS or sum(each.shape[1] for each in measured) >= _ENOUGH_BOXES:
            break
    winner = clear_winner(np.hstack(measured))
    return None if winner is None else _FRAMES[winner]


def measure_contrasts(pixels: Pixels, readings: Sequence[Floats], seed: int) -> Floats:
    """How much N boxes differ from their surroundings: a row for each of two readings, then rows for chance."""
    places = np.random.RandomState(seed).uniform(size=(_CHANCES, len(readings[0]), 2)) * pixels.shape[1::-1]
    by_chance = [from_centres(points, readings[0][:, 2:]) for points in places]
    sums = np.asarray(cv2.integral(np.minimum(pixels[..., 1], pixels[..., 0]), sdepth=cv2.CV_64F), np.float64)
    return _contrast(sums, np.concatenate([*readings, *by_chance])).reshape(-1, len(readings[0]))


def clear_winner(contrasts: Floats) -> int | None:
    """Parasites are stained, so the right reading stands out: from the other one, and from boxes put anywhere."""
    typical = np.abs(np.median(contrasts, axis=1))
    bar = max(_CLEAR_GREY_LEVELS, _CLEAR_RATIO * typical[:2].min(), typical[2:].max())
    return int(typical[:2].argmax()) if typical[:2].max() > bar else None


def _contrast(sums: Floats, boxes: Floats) -> Floats:
    """The mean level in the middle of each box, less that around it, from the photo's running sums."""

    def totals(scale: float) -> tuple[Floats, Floats]:
        scaled = clip(from_centres(centres(boxes), np.abs(boxes[:, 2:]) * scale), sums.shape[1] - 1, sums.shape[0] - 1)
        left, top, right, bottom = to_corners(scaled).round().astype(int).T
        return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left], (right - left) * (
            bottom - top
        )

    (middle, middle_area), (box, box_area), (wide, wide_area) = totals(0.6), totals(1), totals(2)
    around = (wide - box) / np.maximum(wide_area - box_area, 1)
    return np.where(middle_area > 0, middle / np.maximum(middle_area, 1) - around, 0)
