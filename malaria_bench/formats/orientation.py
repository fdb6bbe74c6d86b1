"""EXIF orientation: how a photo's stored pixels relate to the upright picture that a viewer shows."""

import cv2
import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats

# From stored to upright: mirror left to right, mirror top to bottom, then swap the axes.
_STEPS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    return (height, width) if _STEPS[orientation][2] else (width, height)


def turn_upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    mirror_x, mirror_y, swap = _STEPS[orientation]
    mirrored = cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x)) if mirror_x or mirror_y else pixels
    return np.asarray(cv2.transpose(mirrored) if swap else mirrored, np.uint8)  # several times as fast as NumPy's copy


def boxes_to_stored(boxes: Floats, width: int, height: int, orientation: int) -> Floats:
    """(N, 4) boxes drawn on the upright picture -> the same boxes on the stored `width` × `height` pixels."""
    mirror_x, mirror_y, swap = _STEPS[orientation]
    stored = boxes[:, [1, 0, 3, 2]] if swap else boxes.copy()
    if mirror_x:
        stored[:, 0] = width - stored[:, 0] - stored[:, 2]
    if mirror_y:
        stored[:, 1] = height - stored[:, 1] - stored[:, 3]
    return stored
