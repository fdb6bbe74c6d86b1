"""A drawn copy of the M5 download: each region of a thin film through two microscopes at three magnifications."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from malaria_bench.core.boxes import clip, to_corners
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.labels import Objects
from malaria_bench.synthetic.layout import DrawnField, mark_drawn, save_lines, save_photo
from malaria_bench.synthetic.microscope import Optics, photograph
from malaria_bench.synthetic.slide import Film
from malaria_bench.synthetic.thin import STAGES, draw_thin

_SIZE, _CELL_SIDE = (320, 240), 40.0
_SCALES = {"1000x": 1.0, "400x": 0.6, "100x": 0.3}  # closer than the real ones, so that 100x stays legible
_FADED = Optics(blur=1.5, contrast=0.45, saturation=0.2, noise=3)
_SPLITS = ("train", "train", "test", "val", "train", "test")


@dataclass(frozen=True, kw_only=True)
class M5Folders:
    """The folder names that differ between copies. An empty name leaves its level out."""

    wrapper: str = "M5_Dataset"
    images: str = "Images"
    hcm: str = "HCM"
    lcm: str = "LCM"
    hcm_prefix: str = ""  # before the name of each HCM file


def draw_m5(
    folder: PathLike,
    *,
    regions: int = 6,
    names: M5Folders | None = None,
    traps: bool = True,
    faded: bool = False,
    seed: int = 0,
) -> list[DrawnField]:
    """Draw six views of each region. With `traps`, the first regions' HCM 1000x files have the download's faults.

    `faded` makes the cheap microscope bad enough to mislead a detector that has seen only the costly one.
    """
    names, rng, drawn = names or M5Folders(), np.random.default_rng(seed), []
    top = Path(folder) / names.wrapper
    listed: dict[str, list[str]] = {split: [] for split in _SPLITS}
    for number in range(regions):
        stages = [STAGES[number % 4], *rng.choice(STAGES, 2).tolist()]
        film, split, slide = (
            draw_thin(rng, _SIZE, stages, side=_CELL_SIDE),
            _SPLITS[number % 6],
            f"CM{1 + number % 4 * 3}",
        )
        bits = "".join(str(int(stage in stages)) for stage in STAGES)
        region = f"Malaria_{slide}_21Jun2021{101500 + number}_{bits}_{127.9 + number:.1f}_10.9"
        listed[split].append(region)
        for microscope, magnification in product(("hcm", "lcm"), _SCALES):
            config = f"{microscope}-{magnification}"
            if traps and (number, config) == (0, "lcm-100x"):
                continue  # a region with five views
            view = _view(film, microscope, _SCALES[magnification])
            if faded and microscope == "lcm":
                view = Film(photograph(view.pixels, _FADED, rng)[0], view.objects)
            stem = f"{names.hcm_prefix * (microscope == 'hcm')}{region}_{magnification}"
            place = Path(getattr(names, microscope), split, magnification)
            save_photo(top / names.images / place / f"{stem}.png", view.pixels)
            trap = number if traps and config == "hcm-1000x" else None
            objects = _save_annotation(top / "Annotations" / place / f"{stem}.xml", view, trap)
            field = DrawnField(
                file_name=f"{region}_{magnification}.png",
                sample_id=slide,
                label=1,
                pixels=view.pixels,
                objects=Objects() if objects is None else objects,
                annotated=objects is not None,
                config=config,
                split="validation" if split == "val" else split,
                region_id=region,
            )
            drawn.append(field)
    for split, members in listed.items():
        save_lines(top / "Splits" / f"{split}.txt", members)
    mark_drawn(
        top, {f"{each}-{name}": _CELL_SIDE * 1.25 * scale for each in ("hcm", "lcm") for name, scale in _SCALES.items()}
    )
    return drawn


def _view(film: Film, microscope: str, scale: float) -> Film:
    """The cheap microscope sees less of the region, blurred and yellowed."""
    pixels, objects = film.pixels, film.objects
    if microscope == "lcm":
        width, height = 280, 210
        pixels = (cv2.GaussianBlur(pixels[:height, :width], (0, 0), 1.6) * (0.8, 0.75, 0.6) + 40).astype(np.uint8)
        objects = objects[np.all(to_corners(objects.boxes)[:, 2:] <= (width, height), axis=1)]
    pixels = np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    return Film(pixels, Objects(np.floor(objects.boxes * scale), objects.categories, objects.crowd))


def _save_annotation(path: Path, view: Film, trap: int | None) -> Objects | None:
    """Write Pascal VOC with that numbered fault. Return what it stands for, or None where nothing can be read."""
    height, width = view.pixels.shape[:2]
    objects, boxes = view.objects, view.objects.boxes.copy()
    names = [STAGES[category - 1] for category in objects.categories]
    head = f"<size><width>{width}</width><height>{height}</height><depth>3</depth></size>"
    if trap == 2:  # a box past the edge
        boxes[0, 2] = width - boxes[0, 0] + 7
    corners = to_corners(boxes).astype(int).tolist()
    if trap == 0:  # a wrong size on either side of the right one, and capital letters
        wrong = "<size><width>17</width><height>11</height></size>"
        head, names = wrong + head + wrong, [name.capitalize() for name in names]
    if trap == 1:  # corners in the wrong order, a box with no area, and a stray YOLO file
        corners, names = [corners[0][2:] + corners[0][:2], *corners[1:], [9, 9, 9, 30]], [*names, "ring"]
        save_lines(path.with_suffix(".txt"), ["16 0.5 0.5 0.05 0.06"])
    cells = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, (left, top, right, bottom) in zip(names, corners, strict=True)
    )
    text = f"<annotation><filename>{path.stem.replace('_', ' _')}.png</filename>{head}{cells}</annotation>"
    if trap == 4:  # no XML
        return None
    if trap == 5:  # XML that is cut short
        write_bytes(path, text[:-40].encode())
        return None
    write_bytes(path, text.encode())
    return Objects(clip(boxes, width, height), objects.categories, objects.crowd)
