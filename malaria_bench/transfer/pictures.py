"""Overlays for checking a transfer by eye."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, stretched
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import write_bytes
from malaria_bench.core.labels import Objects
from malaria_bench.formats.overlay import PALETTE, category_colours, draw_boxes
from malaria_bench.formats.photos import PHOTO_SUFFIXES, Pixels, encode, resize

_HEIGHT = 720


def at_height(photo: Pixels, height: int) -> Pixels:
    return resize(photo, (int(np.clip(round(photo.shape[1] * height / len(photo)), 1, 8 * height)), height))


def with_boxes(photo: Pixels, objects: Objects, names: Sequence[str]) -> Pixels:
    shown = at_height(photo, _HEIGHT)
    boxes = stretched(objects.boxes, photo.shape[1::-1], shown.shape[1::-1])
    labels = [names[category - 1] for category in objects.categories]
    return draw_boxes(shown, boxes, category_colours(objects.categories), labels, thickness=2)


def with_outline(photo: Pixels, corners: Floats) -> Pixels:
    canvas = photo.copy()
    cv2.polylines(canvas, [corners.round().astype(np.int32)], True, PALETTE[0], 1 + len(photo) // 400, cv2.LINE_AA)
    return canvas


def check_picture_name(path: Path | None, inputs: Sequence[Path]) -> None:
    if path and (path.suffix.lower() not in PHOTO_SUFFIXES or path.resolve() in map(Path.resolve, inputs)):
        raise InputError(path, "cannot take the overlay", "Name a .png or .jpg file that is not one of the photos.")


def save_side_by_side(path: Path, *pictures: Pixels) -> None:
    height = max(map(len, pictures))
    write_bytes(path, encode(np.hstack([at_height(picture, height) for picture in pictures]), path.suffix.lower()))
