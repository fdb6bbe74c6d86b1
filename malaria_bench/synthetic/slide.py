"""A stained slide under a lamp. Dyes absorb light, so where two things overlap their densities add."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from malaria_bench.core.boxes import Floats
from malaria_bench.core.labels import Objects
from malaria_bench.formats.photos import Pixels

Plane = NDArray[np.floating[Any]]


def dye(red: int, green: int, blue: int) -> Plane:
    """The optical density that turns white light into this colour."""
    return -np.log(np.array([red, green, blue], np.float32) / 255)


CHROMATIN = dye(135, 30, 140)
CYTOPLASM = dye(182, 158, 222)
NUCLEUS = dye(85, 28, 150)
GRANULES = dye(220, 120, 205)
PIGMENT = dye(140, 115, 85)


@dataclass(frozen=True)
class Film:
    """A drawn photo, RGB, and what is on it."""

    pixels: Pixels
    objects: Objects


class Slide:
    def __init__(self, rng: np.random.Generator, width: int, height: int) -> None:
        self.rng, self.width, self.height = rng, width, height
        self._density = np.zeros((height, width, 3), np.float32)
        self._grain = self.clouds(2.5)

    def clouds(self, size: float) -> Plane:
        """Smooth noise over the whole slide, of about unit spread, with features of that size in pixels."""
        coarse = self.rng.standard_normal((int(self.height / size) + 2, int(self.width / size) + 2), np.float32)
        return np.asarray(cv2.resize(coarse, (self.width, self.height), interpolation=cv2.INTER_CUBIC), np.float32)

    def wash(self, amount: Plane, colour: Plane) -> None:
        """Stain every pixel by its `amount`."""
        self._density += cv2.merge([amount * channel for channel in colour])

    def near(self, point: Floats, distance: float) -> Floats:
        angle = self.rng.uniform(0, 2 * np.pi)
        return point + distance * np.array([np.cos(angle), np.sin(angle)])

    def anywhere(self, count: int) -> Floats:
        return self.rng.uniform(0, (self.width, self.height), (count, 2))

    def blob(
        self,
        centre: Floats,
        radius: float,
        colour: Plane,
        *,
        rough: float = 0.1,
        soft: float = 0.2,
        grain: float = 0.0,
        hollow: float = 0.0,
    ) -> None:
        """A roundish patch of dye.

        `rough` bends its outline, `soft` is its edge's share of the radius, `grain` speckles it, and `hollow` is the
        share of the dye that its middle lacks.
        """
        bends, phases = self.rng.normal(0, rough, 3) / (1, 1.5, 2.5), self.rng.uniform(0, 2 * np.pi, 3)
        reach = radius * (1 + np.abs(bends).sum()) * (1 + soft) + 1
        left, top = np.maximum(centre - reach, 0).astype(int)
        right, bottom = np.minimum(centre + reach + 1, (self.width, self.height)).astype(int)
        if left >= right or top >= bottom:
            return
        across = np.arange(left, right, dtype=np.float32) + np.float32(0.5 - centre[0])
        down = np.arange(top, bottom, dtype=np.float32)[:, None] + np.float32(0.5 - centre[1])
        angle = np.arctan2(down, across)
        waves = zip((2, 3, 5), bends.tolist(), phases.tolist(), strict=True)
        outline = 1 + sum(bend * np.cos(lobes * angle + phase) for lobes, bend, phase in waves)
        distance = np.hypot(down, across) / (np.maximum(outline, 0.3) * float(radius))
        amount = np.clip((1 - distance) / max(2 * soft, 1 / float(radius)) + 0.5, 0, 1)
        if hollow:
            amount *= 1 - hollow * np.exp(-((distance / 0.55) ** 4))
        if grain:
            amount *= np.maximum(1 + grain * self._grain[top:bottom, left:right], 0)
        self._density[top:bottom, left:right] += amount[..., None] * colour

    def specks(self, points: Floats, radius: float, colour: Plane) -> None:
        """Many dots of about that radius, too small for their outline to show."""
        amount = np.zeros((self.height, self.width), np.float32)
        columns, rows = np.clip(points, 0, (self.width - 1, self.height - 1)).astype(int).T
        amount[rows, columns] = self.rng.exponential(2 * np.pi * radius**2, len(points))
        self.wash(np.asarray(cv2.GaussianBlur(amount, (0, 0), radius), np.float32), colour)

    def photograph(self, lamp: Floats, blur: float, *, eyepiece: bool = False) -> Pixels:
        """Light the slide unevenly with a lamp of that RGB colour, through a lens and a noisy sensor."""
        across = np.linspace(-0.5, 0.5, self.width, dtype=np.float32)
        down = np.linspace(-0.5, 0.5, self.height, dtype=np.float32)[:, None]
        axis_x, axis_y = self.rng.normal(0, 0.15, 2).tolist()
        light = 1 - self.rng.uniform(0.05, 0.3) * ((across - axis_x) ** 2 + (down - axis_y) ** 2)
        light += 0.006 * self.clouds(1.5)
        if eyepiece:
            inside = self.eyepiece_radius - np.hypot(across * self.width, down * self.height)
            light *= np.clip(inside / (0.02 * self.eyepiece_radius), 0.02, 1)
        seen = cv2.GaussianBlur(cv2.exp(-self._density), (0, 0), blur)
        return np.asarray(cv2.convertScaleAbs(seen * cv2.merge([light * each for each in lamp.tolist()])), np.uint8)

    @property
    def eyepiece_radius(self) -> float:
        return 0.55 * min(self.width, self.height)

    def spread(self, sides: list[float], *, eyepiece: bool = False) -> Floats:
        """Centres for squares of these sides, wholly in view and, where there is room, clear of each other."""
        size, placed = np.array([self.width, self.height]), np.empty((0, 2))
        for side in sides:
            tries = self.rng.uniform(np.minimum(side / 2, size / 2), np.maximum(size - side / 2, size / 2), (40, 2))
            clearances = np.linalg.norm(tries[:, None] - placed, axis=2) - (side + np.array(sides[: len(placed)])) / 2
            room = np.min(clearances, axis=1, initial=0)
            if eyepiece:
                room[np.linalg.norm(tries - size / 2, axis=1) > 0.96 * self.eyepiece_radius - side / 2] = -np.inf
            placed = np.vstack([placed, tries[room.argmax()]])
        return placed
