"""How a microscope's photos look, and a change that makes one's look like another's. Nothing in it is learnt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.core.progress import note, track
from malaria_bench.formats.photos import Pixels
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.working_photo import lit_part, working_pixels

PATCH = 64
MOST_PATCHES = 16  # of one photo
FEWEST_PHOTOS, MOST_PHOTOS, MOST_PIXELS = 8, 96, 120e6  # measured of each domain
COARSE = 8  # colours are compared in blocks of this side, which blur and noise hardly touch
STRENGTHS = (0.7, 1.4)  # focus and light vary, so the change does too
_FADED = 0.25  # of the power
_HIGH = 0.25  # cycles per pixel
_TINY = 1e-4

_RINGS = np.minimum(np.hypot(*np.meshgrid(*[np.fft.fftfreq(PATCH, 1 / PATCH)] * 2)).round(), PATCH // 2).astype(int)
_FREQUENCIES = np.arange(PATCH // 2 + 1) / PATCH
_WINDOW = np.outer(*[np.hanning(PATCH)] * 2)


@dataclass(frozen=True)
class Look:
    colour: Floats  # (3,) the mean
    spread: Floats  # (3, 3) the covariance of colours within a patch
    power: Floats  # of grey at each of `_FREQUENCIES`; white noise has its variance at all of them


def look_of(photos: Iterable[Pixels]) -> Look | None:
    """Contrast is averaged in logarithms, so that a few deeply stained films do not decide it. None if all is blank."""
    looks = [look for photo in photos if (look := _look_of_one(photo))]
    if not looks:
        return None
    contrasts = np.array([np.trace(look.spread) for look in looks])
    hues = np.mean([look.spread / contrast for look, contrast in zip(looks, contrasts, strict=True)], axis=0)
    return Look(
        np.mean([look.colour for look in looks], axis=0),
        hues * np.exp(np.log(contrasts).mean()),
        np.exp(np.mean([np.log(look.power + _TINY) for look in looks], axis=0)),
    )


def _look_of_one(photo: Pixels) -> Look | None:
    lit = lit_part(photo)
    tops, lefts = (range(0, side - PATCH + 1, PATCH) for side in lit.shape)
    places = [np.s_[top : top + PATCH, left : left + PATCH] for top in tops for left in lefts]
    places = [place for place in places if lit[place].all()]
    if not places:
        return None
    patches = np.stack([photo[place] for place in places[:: -(-len(places) // MOST_PATCHES)]])
    means = patches.mean(axis=(1, 2), keepdims=True, dtype=np.float64)
    patches = patches - means
    blocks = patches.reshape(-1, COARSE, PATCH // COARSE, COARSE, 3).mean(axis=1).mean(axis=2).reshape(-1, 3)
    spread = blocks.T @ blocks / len(blocks)
    power = (np.abs(np.fft.fft2(patches @ np.full(3, 1 / 3) * _WINDOW)) ** 2).mean(axis=0) / (_WINDOW**2).sum()
    rings = np.bincount(_RINGS.ravel(), power.ravel()) / np.bincount(_RINGS.ravel())
    return Look(means.mean(axis=0).ravel(), spread, rings) if np.trace(spread) > _TINY else None


@dataclass(frozen=True)
class Restyle:
    """A blur, a linear map of colours, and noise."""

    source_colour: Floats
    target_colour: Floats
    colours: Floats  # (3, 3)
    blur: float  # σ, in pixels
    noise: float  # σ, in grey levels

    @classmethod
    def between(cls, source: Look, target: Look) -> "Restyle":
        """A blur of σ multiplies the power at frequency f by exp(-(2πσf)²). What is left over at high ones is noise."""
        ratio, squares = target.power / source.power, (2 * np.pi * _FREQUENCIES) ** 2
        # Once the detail has faded, noise outweighs it and the ratio says no more about the blur.
        high = _FREQUENCIES > _HIGH
        faded = (ratio < _FADED * ratio[1]) | (_FADED * target.power < target.power[high].mean()) | high
        fitted = slice(1, max(4, 1 + int(faded[1:].argmax())))
        slope, intercept = np.polyfit(squares[fitted], np.log(ratio[fitted]), 1)
        variance = max(-slope, 0.0)
        left_over = (target.power - source.power * np.exp(intercept - variance * squares))[high]
        colours = colour_map(source.spread, target.spread)
        return cls(source.colour, target.colour, colours, float(variance**0.5), float(max(left_over.mean(), 0) ** 0.5))

    def __call__(self, tiles: Pixels, rng: np.random.Generator) -> Pixels:
        return np.stack([self.apply(tile, *rng.uniform(*STRENGTHS, 2).tolist(), rng=rng) for tile in tiles])

    def apply(self, tile: Pixels, blur: float = 1.0, colour: float = 1.0, *, rng: np.random.Generator) -> Pixels:
        """`blur` and `colour` are strengths: 1 is the whole way to the target."""
        soft = cv2.GaussianBlur(tile, (0, 0), blur * self.blur) if self.blur else tile
        colours = _power(self.colours, colour)
        mean = self.source_colour + colour * (self.target_colour - self.source_colour)
        coloured = cv2.transform(soft, np.column_stack([colours, mean - colours @ self.source_colour]))
        noise = cv2.merge([self.noise * rng.standard_normal(tile.shape[:2], np.float32)] * 3)
        return np.asarray(cv2.add(coloured, noise, dtype=cv2.CV_8U), np.uint8)


def colour_map(source: Floats, target: Floats) -> Floats:
    """The linear map from one covariance to another that moves colours least (Pitié and Kokaram 2007)."""
    # Stain varies along one line of colours. The ridge keeps the map tame in the directions that hardly vary.
    source, target = (each + 0.003 * np.trace(each) * np.eye(3) for each in (source, target))
    root, inverse = _power(source, 0.5), _power(source, -0.5)
    return inverse @ _power(root @ target @ root, 0.5) @ inverse


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def measure_restyle(job: Job) -> Restyle | None:
    """From the source's look to the target's. Each domain's photos are drawn apart, so no pairing is used."""
    rng = np.random.default_rng(job.seed)
    source, target = (_measure(job, examples, rng) for examples in (job.labelled, job.target))
    if not (source and target):
        note("The photos are too small or too dark to measure their look, so the source is not restyled.")
        return None
    return Restyle.between(source, target)


def _measure(job: Job, examples: Sequence[Example], rng: np.random.Generator) -> Look | None:
    affordable = MOST_PIXELS / np.mean([each.width * each.height for each in examples])
    chosen = rng.permutation(len(examples))[: int(np.clip(affordable, FEWEST_PHOTOS, MOST_PHOTOS))]
    photos = track(chosen, f"Measuring {examples[0].dataset}")
    return look_of(working_pixels(examples[index], job.scale, job.settings) for index in photos)
