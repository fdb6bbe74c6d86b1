"""A photo prepared for registration: grey, at any scale, without the dark surround of an eyepiece."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.core.errors import InputError
from malaria_bench.formats.photos import Pixels
from malaria_bench.transfer.geometry import Size, apply, invert, middle, resizing, scale_and_turn, similarity

Plane = NDArray[np.float32]

_SMALLEST_LEVEL = 48
_MASK_SIDE = 512
_BLANK_SIDE = 96
_DARK = 0.3  # of the bright background
_FINE_BLUR, _COARSE_BLUR = 1.0, 7.0


class View:
    def __init__(self, photo: Pixels) -> None:
        photo = np.asarray(photo)
        if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in ((), (3,), (4,)) or not photo.size:
            cause = f"is a {photo.dtype} array of shape {photo.shape}"
            raise InputError(
                "image", cause, "Pass RGB or grey uint8 pixels, shaped (height, width, 3) or (height, width)."
            )
        self.size: Size = (photo.shape[1], photo.shape[0])
        self._levels = [photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)]
        while min(self._levels[-1].shape) >= 2 * _SMALLEST_LEVEL:
            self._levels.append(cv2.pyrDown(self._levels[-1]))

    @cached_property
    def _lit(self) -> tuple[Pixels, Floats]:
        """Where the slide is seen, on a small copy, and the map from that copy to the photo."""
        depth = next(
            (k for k, level in enumerate(self._levels) if max(level.shape) <= _MASK_SIDE), len(self._levels) - 1
        )
        small = self._levels[depth]
        dark = (small < _DARK * np.percentile(small[::2, ::2], 95)).astype(np.uint8)
        lit = np.ones_like(dark)
        if dark.any():
            _, parts = cv2.connectedComponents(dark)
            corners = parts[[0, 0, -1, -1], [0, -1, 0, -1]]
            surround = np.isin(parts, corners[corners > 0]).astype(np.uint8)
            margin = max(small.shape) // 50 | 1  # the rim fades gradually
            lit[cv2.dilate(surround, np.ones((margin, margin), np.uint8)) > 0] = 0
        return lit, similarity(2**depth)

    def sample(self, matrix: Floats, size: Size) -> tuple[Plane, Plane]:
        """The view moved onto a canvas of that size, and 1 where the canvas shows the slide."""
        scale, _ = scale_and_turn(matrix, apply(invert(matrix), middle(size)))
        depth = int(np.clip(np.log2(1 / scale), 0, len(self._levels) - 1))
        grey = cv2.warpPerspective(
            self._levels[depth], matrix @ similarity(2**depth), size, borderMode=cv2.BORDER_REPLICATE
        )
        lit, enlarge = self._lit
        seen = cv2.warpPerspective(lit, matrix @ enlarge, size, flags=cv2.INTER_NEAREST)
        return grey.astype(np.float32), seen.astype(np.float32)

    def fitted(self, side: int) -> tuple[Plane, Plane, Floats]:
        """The whole view with that longer side, where it shows the slide, and the map onto it."""
        width, height = (max(1, round(length * side / max(self.size))) for length in self.size)
        matrix = resizing(self.size, (width, height))
        return *self.sample(matrix, (width, height)), matrix

    def is_blank(self) -> bool:
        """Whether nothing stands out from the illumination by a grey level."""
        grey, seen, _ = self.fitted(_BLANK_SIDE)
        (band,) = band_pass(seen, grey)
        return bool(np.abs(band * grey).max() < 1)

    @cached_property
    def contrast(self) -> dict[int, float]:
        """The mean contrast, in grey levels, of details a few pixels wide on copies of each longer side."""
        lit, _ = self._lit
        bands = {}
        for finer, coarser in zip(self._levels[1:], self._levels[2:], strict=False):
            shape = finer.shape[::-1]
            band = cv2.absdiff(finer, cv2.pyrUp(coarser, dstsize=shape))
            bands[max(shape)] = cv2.mean(band, cv2.resize(lit, shape, interpolation=cv2.INTER_NEAREST))[0]
        return bands


def blur(plane: Plane, sigma: float) -> Plane:
    width = 2 * int(np.ceil(2.5 * sigma)) + 1
    return np.asarray(cv2.GaussianBlur(plane, (width, width), sigma), np.float32)


def band_pass(seen: Plane, *greys: Plane) -> Iterator[Plane]:
    """Local contrast at the scale of cells: free of noise, illumination and vignetting, and 0 where nothing is seen."""
    weight = blur(seen, _COARSE_BLUR) + 1e-6
    for grey in greys:
        background = blur(grey * seen, _COARSE_BLUR) / weight
        yield blur((grey - background) / (background + 8) * seen, _FINE_BLUR)


def mean_contrast(band: Plane, seen: Plane) -> float:
    return cv2.norm(band, cv2.NORM_L1) / max(cv2.countNonZero(seen), 1)
