"""Opens a field's photo, and fits its boxes to the pixels that will be stored."""

from dataclasses import dataclass

import numpy as np

from malaria_bench.building.frames import FrameFinder, stored_boxes
from malaria_bench.building.placing import Placed
from malaria_bench.core.boxes import Floats, clip
from malaria_bench.core.labels import Field, Objects
from malaria_bench.core.limits import check_box_count
from malaria_bench.data.fingerprint import BOX_DECIMALS, field_digest, photo_digest
from malaria_bench.formats.photos import BarePhoto, bare_photo

_WORTH_REPORTING = 0.01  # pixels; rounding in a YOLO file can put a box this far past the edge


@dataclass(frozen=True)
class Facts:
    """What the build needs to know of a row once its photo is written."""

    digest: str
    pixels_digest: str  # the same for two copies of a photo, whatever their metadata
    repairs: list[str]
    misfits: int  # boxes that lay mostly outside the photo, or were smaller than a pixel


def fit(row: Placed, frames: FrameFinder) -> tuple[Field, bytes, Facts]:
    raw = row.raw
    check_box_count(raw.photo, len(raw.objects))
    content = raw.photo.read_bytes()
    photo = bare_photo(content, raw.photo)
    frame = frames.frame(raw, photo)
    repairs = [f"Photos converted from {photo.converted_from} to 8-bit RGB PNG"] if photo.converted_from else []
    if photo.orientation != 1:
        boxes_were = "turned to fit the stored pixels" if frame == "upright" else "already on the stored pixels"
        repairs.append(f"Photos whose EXIF orientation was dropped, with any boxes {boxes_were}")
    boxes, misfits = _repair(stored_boxes(raw, photo, frame), photo, repairs)
    field = Field(
        image_id=row.image_id,
        file_name=raw.file_name,
        width=photo.width,
        height=photo.height,
        sample_id=raw.sample_id,
        label=raw.label,
        parasitemia=raw.parasitemia,
        annotated=raw.annotated,
        objects=Objects(boxes, raw.objects.categories, raw.objects.crowd)[boxes[:, 2:].prod(axis=1) > 0],
        budget=row.budget,
        fold=row.fold,
        region_id=raw.region_id,
        box_source=raw.box_source if raw.annotated or len(raw.objects) else None,
    )
    facts = Facts(field_digest(field, photo_digest(content)), photo_digest(photo.content), repairs, misfits)
    return field, photo.content, facts


def _repair(given: Floats, photo: BarePhoto, repairs: list[str]) -> tuple[Floats, int]:
    """Boxes inside the photo, some perhaps empty, and the number of misfits. Adds one repair for each box changed."""
    ordered = np.concatenate([given[:, :2] + np.minimum(given[:, 2:], 0), np.abs(given[:, 2:])], axis=1)
    boxes = clip(ordered, photo.width, photo.height).round(BOX_DECIMALS)
    area, given_area = boxes[:, 2:].prod(axis=1), ordered[:, 2:].prod(axis=1)
    changes = {
        "Boxes with their corners in the wrong order, put right": (given[:, 2:] < 0).any(axis=1) & (area > 0),
        "Boxes past the photo's edge, cut at it": (np.abs(boxes - ordered) > _WORTH_REPORTING).any(axis=1) & (area > 0),
        "Boxes outside the photo, left out": (area == 0) & (given_area > 0),
        "Boxes without area, left out": given_area == 0,
    }
    repairs += [kind for kind, changed in changes.items() for _ in range(changed.sum())]
    return boxes, int(((area < given_area / 2) | (ordered[:, 2:] < 1).all(axis=1)).sum())
