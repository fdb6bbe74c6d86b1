"""A simulated second microscope: another view of a photo, with the exact map to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.formats.photos import Pixels


@dataclass(frozen=True, kw_only=True)
class Optics:
    scale: float = 1.0  # pixels of the view for one of the photo
    field: float = 1.0  # the share of the photo's width and height in view
    turn: float = 0.0  # degrees, clockwise on the screen
    shift: tuple[float, float] = (0.0, 0.0)  # of the view's centre, as shares of the photo's width and height
    blur: float = 0.0  # σ, in pixels of the photo
    contrast: float = 1.0
    saturation: float = 1.0
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)  # gains of red, green and blue
    vignetting: float = 0.0  # the share of light lost in the corners
    noise: float = 0.0  # σ, in grey levels
    jpeg_quality: int | None = None


def _frame(width: int, height: int, optics: Optics) -> tuple[Floats, tuple[int, int]]:
    photo = np.array([width, height])
    view = np.maximum(np.rint(photo * optics.field * optics.scale), 1)
    centre = (photo - 1) / 2 + photo * optics.shift
    matrix = np.vstack([cv2.getRotationMatrix2D(centre.tolist(), -optics.turn, optics.scale), [0, 0, 1]])
    matrix[:2, 2] += (view - 1) / 2 - centre
    return matrix, (int(view[0]), int(view[1]))


def photograph(photo: Pixels, optics: Optics, rng: np.random.Generator) -> tuple[Pixels, Floats]:
    """The RGB view, and the 3×3 map from the photo's pixel centres to the view's. Past the photo lies bare glass."""
    matrix, size = _frame(photo.shape[1], photo.shape[0], optics)
    sigma = float(np.hypot(optics.blur, 0.4 * np.sqrt(max(optics.scale**-2 - 1, 0))))  # a coarser sensor also blurs
    soft = cv2.GaussianBlur(photo, (0, 0), sigma) if sigma else photo
    samples = photo[::8, ::8].reshape(-1, 3)
    glass = np.percentile(samples, 80, axis=0).tolist()
    view = cv2.warpAffine(soft, matrix[:2], size, borderValue=glass).astype(np.float32)

    fade = optics.saturation * np.eye(3) + (1 - optics.saturation) / 3
    colours = np.c_[optics.contrast * fade, (1 - optics.contrast) * fade @ samples.mean(axis=0)]
    x, y = (np.linspace(-1, 1, length, dtype=np.float32) for length in size)
    light = 1 - optics.vignetting * (x**2 + y[:, None] ** 2) / 2
    lit = cv2.transform(view, np.diag(optics.tint) @ colours) * light[..., None]
    if optics.noise:
        lit += optics.noise * rng.standard_normal(lit.shape, np.float32)
    pixels = np.rint(lit).clip(0, 255).astype(np.uint8)
    if optics.jpeg_quality:
        _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, optics.jpeg_quality])
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)
    return pixels, matrix
