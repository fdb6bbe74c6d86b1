"""How large the cells in a photo are, from its pixels alone."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.core.progress import note
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.examples import Example
from malaria_bench.training.scale import spread_over
from malaria_bench.training.working_photo import lit_part, zoomed

_Map = NDArray[np.float32]

MEASURED_PHOTOS = 12  # of each camera
MEASURED_SIDE = 768  # a photo's short side is shrunk to this
# A parasite's box in σs of the boldest spots, which are red cells in a thin film and white cells in a thick one
THIN_FILM_BOX, THICK_FILM_BOX = 4.2, 1.8
THICK_FILM_SKEW = 3  # a thick film's stain lies in a few dark spots, and a thin film's over much of the photo
PER_OCTAVE = 3
_FINEST = 1.6  # σ of the first level, in pixels
_SMALLEST_SIDE = 30  # of the last octave: wider spots than it shows are uneven light
_BOLDEST = 300  # spots kept on each level
_BIN_WIDTH = 0.05  # in octaves, as is the next
_SMOOTHING = 0.2
_LOG_WIDTHS = np.arange(0, 12, _BIN_WIDTH)


def guess_size(photos: Sequence[Example]) -> float:
    """A parasite's side in one camera's photos, where nothing else tells it."""
    views = [_shrunk(photo) for photo in spread_over(photos, MEASURED_PHOTOS)]
    sigma = 2 ** _LOG_WIDTHS[np.sum([width_profile(*view) for view in views], axis=0).argmax()]
    thick = np.median([_skew(_stain(pixels)[lit_part(pixels)]) for pixels, _ in views]) > THICK_FILM_SKEW
    size = round(max(8.0, float(sigma) * (THICK_FILM_BOX if thick else THIN_FILM_BOX)), 1)
    where = f"{photos[0].dataset}'s {photos[0].width}×{photos[0].height} photos"
    note(f"Guessing that parasites are {size:.0f} px wide in {where}, as in a {'thick' if thick else 'thin'} film.")
    return size


def photo_profile(photo: Example, enlarged: float = 1.0) -> Floats:
    pixels, zoom = _shrunk(photo)
    return width_profile(pixels, zoom / enlarged)


def _shrunk(photo: Example) -> tuple[Pixels, float]:
    zoom = min(1.0, MEASURED_SIDE / min(photo.width, photo.height))
    return zoomed(photo, zoom), zoom


def _skew(values: _Map) -> float:
    return float(((values - values.mean()) ** 3).mean() / max(values.std() ** 3, 1e-9))


def width_profile(pixels: Pixels, zoom: float = 1.0) -> Floats:
    """How a photo's stain is shared among round spots of each width. `zoom` is how far it has been resized.

    Red cells make the peak in a thin film, and white cells in a thick one. A blank photo gives zeros.
    """
    profile = np.zeros(len(_LOG_WIDTHS))
    for sigmas, strengths in _spots(_stain(pixels)):
        distance = (_LOG_WIDTHS[:, None] - np.log2(sigmas / zoom)) / _SMOOTHING
        profile += np.exp(-(distance**2) / 2) @ (strengths * sigmas**2)
    return profile / (profile.sum() or 1)


def width_ratio(profile: Floats, reference: Floats) -> float | None:
    """How many times wider the spots of one profile are than those of another. None if either is blank."""
    overlap = np.correlate(profile, reference, "full")
    return float(2 ** ((overlap.argmax() - len(reference) + 1) * _BIN_WIDTH)) if overlap.any() else None


def _stain(pixels: Pixels) -> _Map:
    """Optical density in green, which the stain absorbs most. An eyepiece's surround is made clear."""
    green, lit = pixels[..., 1].astype(np.float32), lit_part(pixels)
    green[~lit] = np.median(green[lit][::16])
    return -np.log(green + 16)


def _spots(stain: _Map) -> Iterator[tuple[Floats, Floats]]:
    """Level by level, the σ and strength of the maxima of the Hessian's determinant (Lindeberg 1998)."""
    sigmas = _FINEST * 2 ** (np.arange(PER_OCTAVE + 2) / PER_OCTAVE)
    blurred, step = cv2.GaussianBlur(stain, (0, 0), _FINEST), 1
    while min(blurred.shape) >= _SMALLEST_SIDE:
        levels = [blurred, *(cv2.GaussianBlur(blurred, (0, 0), np.sqrt(s**2 - _FINEST**2)) for s in sigmas[1:])]
        roundness = [_roundness(level, sigma) for level, sigma in zip(levels, sigmas, strict=True)]
        nearby = [cv2.dilate(each, np.ones((3, 3), np.uint8)) for each in roundness]
        for level in range(1, PER_OCTAVE + 1):
            own = roundness[level]
            peaks = np.flatnonzero((own == nearby[level]) & (own > cv2.max(nearby[level - 1], nearby[level + 1])))
            peaks = peaks[np.argsort(own.flat[peaks])[-_BOLDEST:]]
            below, peak, above = (each.flat[peaks].astype(np.float64) for each in roundness[level - 1 : level + 2])
            between = (above - below) / (2 * (2 * peak - above - below))
            yield step * sigmas[level] * 2 ** (between / PER_OCTAVE), peak
        blurred, step = np.ascontiguousarray(levels[PER_OCTAVE][::2, ::2]), 2 * step


def _roundness(level: cv2.typing.MatLike, sigma: float) -> _Map:
    xx, yy = (cv2.Sobel(level, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(level, -1, 1, 1, scale=0.25)
    return np.asarray(np.maximum(xx * yy - xy * xy, 0) * (xx < 0) * np.float32(sigma**4), np.float32)
