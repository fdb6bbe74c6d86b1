"""A Giemsa-stained thick film: the red cells are lysed, and parasites lie among white cells, platelets and dirt."""

from dataclasses import dataclass

import cv2
import numpy as np

from malaria_bench.core.boxes import Floats, from_centres
from malaria_bench.core.labels import Objects
from malaria_bench.synthetic.slide import CHROMATIN, CYTOPLASM, GRANULES, NUCLEUS, PIGMENT, Film, Plane, Slide, dye

THICK_CLASSES = ("parasite", "wbc")
PARASITE, WHITE_CELL = 1, 2
PARASITE_SIDE = 20.0
WHITE_CELL_RATIO = 2.4  # a white cell's side, in parasite sides
_REFERENCE_AREA = 25.6**2  # amounts are per field of 512 px with parasites of 20 px


@dataclass(frozen=True)
class Patient:
    """What the fields of one smear share: the infection, and how the smear was stained and lit."""

    parasites: float  # the mean of a reference field
    platelets: float
    dirt: float
    stain: float
    ground: Plane
    lamp: Floats

    @classmethod
    def random(cls, rng: np.random.Generator, *, infected: bool) -> "Patient":
        blueness = rng.uniform()
        return cls(
            parasites=float(np.exp(rng.uniform(np.log(3), np.log(20)))) if infected else 0.0,
            platelets=rng.uniform(4, 22),
            dirt=rng.uniform(0.4, 1.6),
            stain=rng.uniform(0.75, 1.2),
            ground=(blueness * dye(222, 205, 243) + (1 - blueness) * dye(236, 203, 238)) * rng.uniform(0.45, 1.3),
            lamp=rng.normal((243, 237, 241), 3),
        )


def draw_thick(
    rng: np.random.Generator,
    patient: Patient,
    size: tuple[int, int],
    *,
    side: float = PARASITE_SIDE,
    eyepiece: bool = False,
) -> Film:
    """One field of `size` (width, height), whose parasites' boxes are squares of about `side` pixels."""
    slide = Slide(rng, *size)
    area = size[0] * size[1] / side**2 / _REFERENCE_AREA
    _lysed_ground(slide, patient, side)
    _distractors(slide, patient, side, area)

    white_sides = (side * WHITE_CELL_RATIO * rng.uniform(0.85, 1.1, rng.poisson(3 * area))).tolist()
    parasite_sides = (side * rng.uniform(0.8, 1.2, rng.poisson(patient.parasites * area))).tolist()
    sides = white_sides + parasite_sides
    categories = np.array([WHITE_CELL] * len(white_sides) + [PARASITE] * len(parasite_sides), np.int64)
    points = slide.spread(sides, eyepiece=eyepiece)
    for point, each_side, category in zip(points, sides, categories, strict=True):
        (_parasite if category == PARASITE else white_cell)(slide, point, each_side / 2, patient.stain)

    boxes = from_centres(points, np.repeat(np.reshape(sides, (-1, 1)), 2, axis=1)).round(2)
    pixels = slide.photograph(patient.lamp, side * rng.uniform(0.025, 0.055), eyepiece=eyepiece)
    return Film(pixels, Objects(boxes, categories, np.zeros(len(boxes), bool)))


def _lysed_ground(slide: Slide, patient: Patient, side: float) -> None:
    """Cloudy remains of red cells, with the cracks that open as a film dries."""
    rng = slide.rng
    fine = slide.clouds(side * 0.35)
    ghosts = slide.clouds(side * 1.1) + 0.5 * fine
    amount = (
        1 + 0.04 * fine + 0.2 * slide.clouds(side * 7) + 0.14 * slide.clouds(side * 2.5) + 0.22 * np.tanh(1.5 * ghosts)
    )
    cracks = np.zeros_like(amount)
    for start in slide.anywhere(rng.poisson(0.7)):
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.3, 24))
        path = (start + np.cumsum(0.6 * side * np.c_[np.cos(headings), np.sin(headings)], axis=0)).astype(int)
        widths = np.sin(np.linspace(0.1, 3, len(path) - 1)) * side * rng.uniform(0.15, 0.6)
        for here, there, width in zip(path.tolist(), path[1:].tolist(), widths, strict=False):
            cv2.line(cracks, here, there, (1.0,), int(width) + 1)
    bare = cv2.GaussianBlur(cracks, (0, 0), side * 0.1) * (1.2 + 0.5 * fine)
    slide.wash(np.maximum(amount, 0.1) * (1 - 0.85 * np.clip(bare, 0, 1)), patient.ground)


def _distractors(slide: Slide, patient: Patient, side: float, area: float) -> None:
    rng, dirt = slide.rng, patient.dirt * area
    slide.specks(slide.anywhere(rng.poisson(130 * dirt)), side * 0.04, CHROMATIN * 0.3)
    for clump in slide.anywhere(rng.poisson(patient.platelets * area / 2)):
        for _ in range(rng.geometric(0.5)):
            point, colour = slide.near(clump, side * rng.uniform(0, 1.3)), GRANULES * rng.uniform(0.5, 1.4)
            slide.blob(point, side * rng.uniform(0.14, 0.3), colour, rough=0.15, soft=0.4, grain=0.35)
    for point in slide.anywhere(rng.poisson(4 * dirt)):  # shreds of cytoplasm, with no chromatin
        colour = CYTOPLASM * rng.uniform(0.2, 0.6)
        slide.blob(point, side * rng.uniform(0.25, 0.6), colour, rough=0.3, soft=0.45, grain=0.4)
    for point in slide.anywhere(rng.poisson(4 * dirt)):  # chromatin dots with no cytoplasm
        slide.blob(point, side * rng.uniform(0.06, 0.14), CHROMATIN * patient.stain * rng.uniform(0.5, 1.1))
    for point in slide.anywhere(rng.poisson(3.5 * dirt)):  # a dot on a smudge, which a faint parasite also is
        _dotted_body(slide, point, side * rng.uniform(0.35, 0.55), patient.stain, rng.uniform(0.1, 0.7), ring=False)
    for point in slide.anywhere(rng.poisson(0.8 * dirt)):  # precipitated stain
        colour = (NUCLEUS + CHROMATIN) * rng.uniform(0.25, 0.55)
        slide.blob(point, side * rng.uniform(0.2, 0.55), colour, rough=0.3, soft=0.15, grain=0.3)
    for point in slide.anywhere(rng.poisson(1.2 * dirt)):  # dust, out of focus
        slide.blob(point, side * rng.uniform(0.2, 0.8), PIGMENT * 0.12, rough=0.03, soft=0.4, hollow=0.8)


def white_cell(slide: Slide, centre: Floats, radius: float, stain: float) -> None:
    """A lymphocyte with one round nucleus, or a neutrophil with a curved chain of lobes."""
    rng = slide.rng
    slide.blob(centre, radius * 0.92, GRANULES * rng.uniform(0.25, 1), rough=0.05, soft=0.12, grain=0.4)
    lobes = int(rng.choice([1, 3, 4, 5], p=[0.3, 0.25, 0.3, 0.15]))
    if lobes == 1:
        slide.blob(
            slide.near(centre, radius * 0.1), radius * 0.66, NUCLEUS * stain * 1.4, rough=0.05, soft=0.1, grain=0.08
        )
        return
    for angle in rng.uniform(0, 2 * np.pi) + np.cumsum(rng.uniform(0.85, 1.3, lobes)):
        point = centre + radius * 0.43 * np.array([np.cos(angle), np.sin(angle)])
        slide.blob(point, radius * rng.uniform(0.32, 0.43), NUCLEUS * stain * 1.15, soft=0.18, grain=0.1)


def _parasite(slide: Slide, centre: Floats, radius: float, stain: float) -> None:
    """Some are barely stained, and like a person's mark the box fits only loosely."""
    rng = slide.rng
    centre, radius = slide.near(centre, radius * rng.uniform(0, 0.2)), radius * rng.uniform(0.85, 1.1)
    _dotted_body(slide, centre, radius, stain, rng.uniform(0.2, 1.15), ring=rng.uniform() < 0.5)


def _dotted_body(slide: Slide, centre: Floats, radius: float, stain: float, blueness: float, *, ring: bool) -> None:
    """A dot of chromatin, sometimes two, on a ring or a clump of cytoplasm."""
    rng, cytoplasm = slide.rng, CYTOPLASM * stain * blueness
    if ring:
        slide.blob(centre, radius * 0.66, cytoplasm * 1.2, rough=0.08, grain=0.3, hollow=rng.uniform(0.7, 1))
    else:
        slide.blob(centre, radius * 0.62, cytoplasm, rough=0.2, soft=0.3, grain=0.4)
        slide.blob(slide.near(centre, radius * 0.3), radius * 0.12, PIGMENT * stain * blueness * 0.6)
    for _ in range(1 + (rng.uniform() < 0.2)):
        colour = CHROMATIN * stain * rng.uniform(0.6, 1.2)
        slide.blob(slide.near(centre, radius * 0.48), radius * rng.uniform(0.19, 0.29), colour)
