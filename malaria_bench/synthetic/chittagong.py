"""Drawn copies of the US National Library of Medicine's thick-film downloads."""

from pathlib import Path

import numpy as np
from PIL import Image

from malaria_bench.core.boxes import Floats, centres, clip, from_centres
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.labels import Objects
from malaria_bench.core.progress import track
from malaria_bench.synthetic.layout import DrawnField, mark_drawn, save_lines, save_photo
from malaria_bench.synthetic.slide import Film
from malaria_bench.synthetic.thick import PARASITE, PARASITE_SIDE, WHITE_CELL, Patient, draw_thick

_POINT_SIDES = {PARASITE: 80.0, WHITE_CELL: 100.0}  # the boxes that a build puts on points
_POSITIVES, _NEGATIVES = "NIH-NLM-ThickBloodSmearsPV", "NIH-NLM-ThickBloodSmearsU"


def draw_chittagong_1(
    folder: PathLike,
    *,
    positives: int = 20,
    negatives: int = 10,
    fields_per_sample: int = 5,
    size: tuple[int, int] = (512, 384),
    traps: bool = True,
    seed: int = 0,
) -> list[DrawnField]:
    """Positive patients as JPEG with their parasites, and negative ones as pyramid TIFF with their white cells.

    With `traps` come the download's faults: names that differ, files that lack their partner, points and polygons.
    """
    folder, rng, drawn = Path(folder), np.random.default_rng(seed), []
    for number in track(range(positives + negatives), "Drawing films"):
        patient = Patient.random(rng, infected=number < positives)
        films = [draw_thick(rng, patient, size) for _ in range(fields_per_sample)]
        if number < positives:
            drawn += _positive(folder / _POSITIVES, number, films, traps)
        else:
            drawn += _negative(folder / _NEGATIVES, number - positives, films, traps)
    for part in (_POSITIVES, _NEGATIVES):
        mark_drawn(folder / part, {"default": PARASITE_SIDE})
    return drawn


def _positive(folder: Path, number: int, films: list[Film], traps: bool) -> list[DrawnField]:
    sample_id, drawn = f"PvTk{number + 1}", []
    for place, film in enumerate(films):
        stamp = _stamp("20190405", number, place)
        save_photo(folder / "All_PvTk" / sample_id / f"{stamp}.jpg", film.pixels, orientation=8)
        trap = (number, place) if traps else None
        shape = "Point" if trap == (0, 0) else "Polygon" if trap == (0, 1) else "Circle"
        objects = film.objects[film.objects.categories == PARASITE]
        if trap == (1, 0):  # a header with no rows
            objects = Objects()
        annotated = trap != (1, 1)
        if annotated:
            name = stamp.replace("_", "") if traps and number % 3 == 2 else stamp
            path = folder / "All_annotations" / sample_id / f"{name}.txt"
            objects = _save_marks(path, film, objects, {PARASITE: ("Parasitized", shape)})
        drawn.append(_field(sample_id, f"{stamp}.jpg", film, objects if annotated else Objects(), annotated, 1))
    return drawn


def _negative(folder: Path, number: int, films: list[Film], traps: bool) -> list[DrawnField]:
    sample_id, drawn = f"TF{201 + number}_HT{number + 1}", []
    # Points get a box of the real photos' scale, which is too large for a drawn white cell.
    marks = {WHITE_CELL: ("White_Blood_Cell", "Point" if traps else "Circle")}
    for place, film in enumerate(films):
        stamp = _stamp("20170807", number, place)
        photo = folder / "Uninfected Patients" / sample_id / "tiled" / f"{stamp}.tiff"
        pyramid = [Image.fromarray(film.pixels).reduce(factor) for factor in (2, 4)]
        save_photo(photo, film.pixels, save_all=True, append_images=pyramid, compression="jpeg", quality=90)
        orphaned = traps and (number, place) == (0, 0)  # a photo with no text file, and a text file with no photo
        path = folder / "Annotations" / sample_id / f"{'20170101_000000' if orphaned else stamp}.txt"
        objects = _save_marks(path, film, film.objects, marks)
        drawn.append(_field(sample_id, photo.name, film, Objects() if orphaned else objects, False, 0))
    return drawn


def draw_chittagong_2(
    folder: PathLike, *, size: tuple[int, int] = (640, 480), patients_folder: str = "", seed: int = 0
) -> list[DrawnField]:
    """Four patient folders, two of them one patient. Some copies have the `patients_folder` `Thick_Smears_150`."""
    folder, rng, drawn, side = Path(folder), np.random.default_rng(seed), [], 40.0
    patients = {
        "TF1_CT12": "TF1_CT12",
        "TF26_15_33": "TF26_15_33",
        "TF27_15_34": "TF27_15_34",
        "TF100_CT12": "TF1_CT12",
    }
    marks = {PARASITE: ("Parasite", "Circle"), WHITE_CELL: ("White_Blood_Cell", "Point")}
    for number, (name, sample_id) in enumerate(patients.items()):
        patient, photos = Patient.random(rng, infected=True), folder / patients_folder / name
        for place in range(3):
            film, stamp = draw_thick(rng, patient, size, side=side, eyepiece=True), _stamp("20170714", number, place)
            save_photo(photos / f"{stamp}.jpg", film.pixels, orientation=6)
            annotated, objects = (number, place) != (1, 2), Objects()
            if annotated:
                path = folder / "GT_updated" / name / f"{stamp}.txt"
                objects = _save_marks(path, film, film.objects, marks, miscount=int((number, place) == (2, 0)))
            drawn.append(_field(name, f"{stamp}.jpg", film, objects, annotated, 1, sample_id=sample_id, split="test"))
        write_bytes(photos / "Thumbs.db", b"\xd0\xcf\x11\xe0")
    write_bytes(folder / "ReadMe_new_2021.docx", b"PK")
    mark_drawn(folder, {"default": side})
    return drawn


def _stamp(day: str, number: int, place: int) -> str:
    return f"{day}_{90000 + 1000 * number + place:06}"


def _field(
    patient_folder: str,
    name: str,
    film: Film,
    objects: Objects,
    annotated: bool,
    label: int,
    *,
    sample_id: str | None = None,
    split: str | None = None,
) -> DrawnField:
    return DrawnField(
        file_name=f"{patient_folder}/{name}",
        sample_id=sample_id or patient_folder,
        pixels=film.pixels,
        objects=objects,
        annotated=annotated,
        label=label,
        split=split,
    )


def _save_marks(
    path: Path, film: Film, objects: Objects, marks: dict[int, tuple[str, str]], *, miscount: int = 0
) -> Objects:
    """Write each object with its category's label and shape, and return the boxes that those rows stand for."""
    height, width = film.pixels.shape[:2]
    lines, boxes = [f"{len(objects) + miscount},{width},{height}"], objects.boxes.copy()
    for row, (centre, category) in enumerate(zip(centres(boxes), objects.categories.tolist(), strict=True)):
        label, shape = marks[category]
        points = _points(shape, centre, boxes[row, 2] / 2, row)
        comment = ("No_Comment", "No_comment", "schizont", "troph")[row % 4]
        numbers = ",".join(f"{number:.3f}" for number in points.ravel())
        lines.append(f"0-{row + 1},{label},{comment},{shape},{len(points)},{numbers}")
        if shape == "Point":
            boxes[row] = from_centres(points, np.full((1, 2), _POINT_SIDES[category]))[0]
    save_lines(path, lines)
    return Objects(clip(boxes, width, height), objects.categories, objects.crowd)


def _points(shape: str, centre: Floats, radius: float, angle: float) -> Floats:
    offsets = {
        "Point": [(0, 0)],
        "Circle": [(0, 0), (np.cos(angle), np.sin(angle))],
        "Polygon": [(-1, 0), (0, -1), (1, 0.3), (0.2, 1)],
    }
    return centre + radius * np.array(offsets[shape], np.float64)
