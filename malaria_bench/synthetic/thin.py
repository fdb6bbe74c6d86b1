"""A Giemsa-stained thin film: one layer of red cells, some holding one of the four stages of *P. vivax*."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import Floats, from_centres
from malaria_bench.core.labels import Objects
from malaria_bench.synthetic.slide import CHROMATIN, CYTOPLASM, GRANULES, PIGMENT, Film, Plane, Slide, dye
from malaria_bench.synthetic.thick import white_cell

STAGES = ("ring", "trophozoite", "schizont", "gametocyte")
CELL_SIDE = 32.0
_SWELLING = {"ring": 1.05, "trophozoite": 1.2, "schizont": 1.3, "gametocyte": 1.3}


@dataclass(frozen=True)
class ThinFilm(Film):
    healthy_cells: Floats  # boxes, which may pass the edge


def draw_thin(
    rng: np.random.Generator, size: tuple[int, int], stages: Sequence[str], *, side: float = CELL_SIDE
) -> ThinFilm:
    """One field of `size` (width, height), with one infected cell for each of `stages` among cells of `side` pixels."""
    slide = Slide(rng, *size)
    pinkness = rng.uniform()
    haemoglobin = pinkness * dye(205, 165, 185) + (1 - pinkness) * dye(180, 168, 215)
    slide.wash(1 + 0.3 * slide.clouds(side * 3), dye(248, 244, 250))

    sides = [side * _SWELLING[stage] * rng.uniform(0.95, 1.1) for stage in stages]
    points = slide.spread(sides + [side * 1.7] * rng.binomial(1, 0.25))
    for point, each_side, stage in zip(points, sides, stages, strict=False):
        slide.blob(point, each_side * 0.47, haemoglobin * 0.75, rough=0.035, soft=0.07, grain=0.06)
        _parasite(slide, point, each_side * 0.47, stage)
    for point in points[len(stages) :]:
        white_cell(slide, point, side * 0.85, 0.7)

    healthy = _pack(slide, points, side)
    for point in healthy:
        colour, pallor = haemoglobin * rng.uniform(0.85, 1.15), rng.uniform(0.1, 0.65)
        slide.blob(point, side * rng.uniform(0.42, 0.5), colour, rough=0.03, soft=0.07, grain=0.02, hollow=pallor)
    for point in slide.anywhere(rng.poisson(len(healthy) / 15)):  # platelets
        slide.blob(point, side * rng.uniform(0.06, 0.13), GRANULES * 1.2, rough=0.15, soft=0.4, grain=0.3)
    slide.specks(slide.anywhere(len(healthy) // 4), side * 0.025, CHROMATIN * 0.4)

    boxes = from_centres(points[: len(stages)], np.repeat(np.reshape(sides, (-1, 1)), 2, axis=1)).round(2)
    categories = np.array([STAGES.index(stage) + 1 for stage in stages], np.int64)
    return ThinFilm(
        slide.photograph(rng.normal((226, 226, 226), 4), side * rng.uniform(0.015, 0.025)),
        Objects(boxes, categories, np.zeros(len(boxes), bool)),
        from_centres(healthy, np.full_like(healthy, side)).round(2),
    )


def _pack(slide: Slide, taken: Floats, side: float) -> Floats:
    """Centres for healthy cells, which may touch each other but keep clear of those already taken."""
    cells = np.empty((0, 2))
    for point in slide.anywhere(int(slide.rng.uniform(1.2, 2.5) * slide.width * slide.height / side**2)):
        if all(np.all(np.hypot(*(others - point).T) > gap * side) for others, gap in ((cells, 0.82), (taken, 1.15))):
            cells = np.vstack([cells, point])
    return cells


def _parasite(slide: Slide, centre: Floats, radius: float, stage: str) -> None:
    rng = slide.rng

    def dots(count: int, reach: float, size: float, colour: Plane) -> None:
        for _ in range(count):
            slide.blob(slide.near(centre, radius * reach * np.sqrt(rng.uniform())), radius * size, colour)

    if stage == "ring":
        middle = slide.near(centre, radius * 0.3)
        slide.blob(middle, radius * 0.4, CYTOPLASM * 1.3, rough=0.06, hollow=1.2)
        slide.blob(slide.near(middle, radius * 0.32), radius * 0.14, CHROMATIN * 0.9)
        return
    slide.blob(centre, radius * 0.9, GRANULES * 0.2, rough=0.02, grain=1.0)  # Schüffner's dots
    if stage == "trophozoite":
        slide.blob(slide.near(centre, radius * 0.15), radius * 0.52, CYTOPLASM, rough=0.3, grain=0.3, hollow=0.5)
        dots(1, 0.45, 0.18, CHROMATIN * 0.8)
    elif stage == "schizont":
        slide.blob(centre, radius * 0.8, CYTOPLASM * 0.6, grain=0.2)
        dots(int(rng.integers(10, 17)), 0.72, 0.12, CHROMATIN * 0.6)
        dots(1, 0.2, 0.16, PIGMENT)
    else:
        slide.blob(centre, radius * 0.85, CYTOPLASM * 1.1, rough=0.04, soft=0.1, grain=0.15)
        slide.blob(slide.near(centre, radius * 0.45), radius * 0.27, CHROMATIN * 0.45, soft=0.4)
        dots(10, 0.75, 0.05, PIGMENT * 0.7)
