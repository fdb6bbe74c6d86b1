"""A drawn copy of the Ibadan download: samples that have only a diagnosis, and a few films that have boxes."""

from pathlib import Path

import numpy as np

from malaria_bench.core.files import PathLike, write_json
from malaria_bench.core.labels import Objects
from malaria_bench.synthetic.layout import DrawnField, mark_drawn, save_lines, save_photo
from malaria_bench.synthetic.thick import PARASITE, PARASITE_SIDE, WHITE_CELL, Patient, draw_thick

_TYPES = {PARASITE: "PARASITE", WHITE_CELL: "WHITE_CELL"}
# Each kind of region, with the categories that it is a crowd of.
_REGIONS = {
    "PARASITE_CROWD": [PARASITE],
    "WHITE_CELL_CROWD": [WHITE_CELL],
    "IGNORE": [PARASITE, WHITE_CELL],
    "BACKGROUND": [],
}


def draw_ibadan(
    folder: PathLike, *, samples: int = 12, films: int = 6, size: tuple[int, int] = (320, 270), seed: int = 0
) -> list[DrawnField]:
    """Draw both parts. Either is left out where its count is 0."""
    folder, rng, drawn, parts = Path(folder), np.random.default_rng(seed), [], []
    if samples:
        drawn += _samples(folder, rng, samples, size)
        parts += ["samples_part1", "samples_part2"]
    if films:
        drawn += _films(folder / "FASTMAL_THICK_FILMS", rng, films, size)
        parts.append("FASTMAL_THICK_FILMS")
    for part in parts:
        mark_drawn(folder / part, {"default": PARASITE_SIDE})
    return drawn


def _name(place: int) -> str:
    return f"FieldPos{place:03}_EDOF_RGB.tiff"


def _samples(folder: Path, rng: np.random.Generator, count: int, size: tuple[int, int]) -> list[DrawnField]:
    samples: list[tuple[str, int | None]] = [(f"011017-{number:02}", number % 2) for number in range(1, count + 1)]
    samples += [("011017-01r2", 1), ("311217-99", None)]  # a repeat of the first patient, and an unlisted folder
    table, drawn = ["301217-98,0"], []  # a listed sample that has no folder
    for number, (name, label) in enumerate(samples):
        patient = Patient.random(rng, infected=bool(label))
        for place in range(2):
            pixels, file_name = draw_thick(rng, patient, size).pixels, f"{name}/{_name(place)}"
            save_photo(folder / f"samples_part{number % 2 + 1}" / file_name, pixels)
            if label is not None:
                known = DrawnField(
                    file_name=file_name, sample_id=name, pixels=pixels, objects=Objects(), annotated=False, label=label
                )
                drawn.append(known)
        if label is not None:
            table.append(f"{name},{' ' * (number % 2)}{label}")
    save_lines(folder / "samples_part1" / "slides_labels.csv", table, "\r\n")
    return drawn


def _films(folder: Path, rng: np.random.Generator, count: int, size: tuple[int, int]) -> list[DrawnField]:
    drawn = []
    for number in range(count):
        name, patient = str(352 + number), Patient.random(rng, infected=True)
        entries: list[dict[str, object]] = [{"image_name": _name(99), "roi": []}]  # its photo is absent
        for place in range(3):
            film = draw_thick(rng, patient, size)
            save_photo(folder / name / _name(place), film.pixels)
            # The second film has no JSON, and the first film's JSON leaves out a photo.
            annotated = number != 1 and (number, place) != (0, 2)
            rois, objects = _rois(film.objects, regions=place == 0, prefix="FASTMAL:" * (number % 2))
            if annotated:
                entries.append({"image_name": _name(place), "roi": rois})
            drawn.append(
                DrawnField(
                    file_name=f"{name}/{_name(place)}",
                    sample_id=name,
                    pixels=film.pixels,
                    objects=objects if annotated else Objects(),
                    annotated=annotated,
                )
            )
        if number != 1:
            write_json(folder / name / f"{name}_rois.json", {"rois": entries})
    return drawn


def _rois(objects: Objects, *, regions: bool, prefix: str) -> tuple[list[dict[str, object]], Objects]:
    marks = [(_TYPES[category], box) for category, box in zip(objects.categories, objects.boxes.tolist(), strict=True)]
    boxes, categories = objects.boxes.tolist(), objects.categories.tolist()
    for place, (kind, crowds) in enumerate(_REGIONS.items() if regions else ()):
        box = [5.0 + 30 * place, 5.0, 25.0, 25.0]
        marks.append((kind, box))
        boxes, categories = boxes + [box] * len(crowds), categories + crowds
    rois = [
        {"type": prefix + kind}
        | dict(zip(("x", "y", "width", "height"), map(str, box) if prefix else box, strict=True))
        for kind, box in marks
    ]
    crowd = np.arange(len(boxes)) >= len(objects)
    return rois, Objects(np.reshape(boxes, (-1, 4)), np.array(categories, np.int64), crowd)
