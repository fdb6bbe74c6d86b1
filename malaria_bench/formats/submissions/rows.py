"""A submission as its file has it, and the columns that every format shares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from malaria_bench.core.boxes import Floats, Ints, from_centres, from_corners
from malaria_bench.core.detections import Detections
from malaria_bench.core.errors import InputError
from malaria_bench.formats.samples import SAMPLE_COLUMN
from malaria_bench.formats.tables import find_columns

Key = int | str
# The two columns that name each row's image and class in a file that we write.
KeyColumns = Mapping[str, Sequence[Key]]

COLUMNS = {
    "file_name": ("file_name", "image_name", "image_path", "image_file", "file", "path", "image", "img", "stem"),
    "image_id": ("image_id", "img_id"),
    "class": ("category_name", "class_name", "category_id", "category", "class", "class_id", "cls", "label", "labels"),
    "score": ("score", "confidence", "conf", "confidence_score", "probability", "prob", "scores"),
    "bbox": ("bbox", "box"),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "x": ("x", "bbox_x"),
    "y": ("y", "bbox_y"),
    "cx": ("cx", "xc", "x_center", "x_centre", "center_x", "centre_x"),
    "cy": ("cy", "yc", "y_center", "y_centre", "center_y", "centre_y"),
    "width": ("w", "bbox_w", "bbox_width", "box_width", "width"),
    "height": ("h", "bbox_h", "bbox_height", "box_height", "height"),
    "sample_id": SAMPLE_COLUMN,
}
# The class columns that say what a number in them is. That matters where classes are named by numbers.
_CLASS_NUMBERS = {"names": ("category_name", "class_name"), "ids": ("category_id", "class_id", "cls")}
# The columns that can give a box, in order of trust: beside corners, `width` and `height` are often the photo's.
_BOX_LAYOUTS: dict[tuple[str, ...], Callable[[Floats], Floats]] = {
    ("bbox",): np.asarray,
    ("xmin", "ymin", "xmax", "ymax"): from_corners,
    ("cx", "cy", "width", "height"): lambda values: from_centres(values[:, :2], values[:, 2:]),
    ("x", "y", "width", "height"): np.asarray,
    ("xmin", "ymin", "width", "height"): np.asarray,
}


@dataclass(frozen=True)
class Keys:
    """A column of ids or names, each distinct one held once."""

    values: list[Key]
    codes: Ints  # for each row, its place in `values`
    are_names: bool = False  # whether 12 is first the stem of a file name, and only then an id

    @classmethod
    def of(cls, column: Sequence[Key]) -> "Keys":
        places = {value: place for place, value in enumerate(dict.fromkeys(column))}
        return cls(list(places), np.fromiter(map(places.__getitem__, column), np.int64, len(column)))


@dataclass(frozen=True, kw_only=True)
class BoxRows:
    images: list[Keys]  # every column that names the image
    classes: Keys | None
    class_numbers: str | None = None  # "names" or "ids", where the file says which
    boxes: Floats  # NaN where blank, like `scores`
    scores: Floats
    place: Callable[[int], str]  # a row's file and line, for messages
    yolo: bool = False  # boxes are shares of the photo, and class numbers count from 0 down the list of classes


@dataclass(frozen=True)
class SampleRows:
    samples: Keys
    scores: Floats
    place: Callable[[int], str]


class Source(Protocol):
    """A file's columns, by their role in COLUMNS."""

    def keys(self, role: str) -> Keys: ...
    def numbers(self, role: str) -> Floats: ...
    def boxes(self) -> Floats: ...
    def place(self, row: int) -> str: ...


def needed_roles(present: Collection[str], where: object) -> list[str]:
    """The columns to read, or an error that names what is missing."""
    images = [role for role in ("file_name", "image_id") if role in present]
    layout = _box_layout(present)
    if "score" not in present:
        raise InputError(where, "has no score", "Give each row a `score` or `confidence`.")
    if images and layout:
        return [*images, *(["class"] if "class" in present else []), *layout, "score"]
    if "sample_id" in present and not images and not layout:
        return ["sample_id", "score"]
    if layout:
        raise InputError(where, "does not name the image", "Give each row an `image_id` or a `file_name`.")
    fix = "Give `bbox`, or xmin, ymin, xmax, ymax, or x, y, width, height. For diagnoses give `sample_id` and `score`."
    raise InputError(where, "has no whole box", fix)


def _box_layout(present: Collection[str]) -> tuple[str, ...]:
    return next((layout for layout in _BOX_LAYOUTS if all(role in present for role in layout)), ())


def assemble(source: Source, roles: Mapping[str, str]) -> BoxRows | SampleRows:
    """`roles` gives the header of each column that is needed."""
    if "sample_id" in roles:
        return SampleRows(source.keys("sample_id"), source.numbers("score"), source.place)
    layout = _box_layout(roles)
    values = source.boxes() if "bbox" in layout else np.column_stack([source.numbers(role) for role in layout])
    named = {role: source.keys(role) for role in ("file_name", "image_id") if role in roles}
    with np.errstate(invalid="ignore", over="ignore"):  # infinities are refused later, with their row
        boxes = _BOX_LAYOUTS[layout](values)
    return BoxRows(
        images=[Keys(keys.values, keys.codes, are_names=role == "file_name") for role, keys in named.items()],
        classes=source.keys("class") if "class" in roles else None,
        class_numbers=next(iter(find_columns([roles.get("class", "")], _CLASS_NUMBERS)), None),
        boxes=boxes,
        scores=source.numbers("score"),
        place=source.place,
    )


def no_rows() -> BoxRows:
    none = Keys.of([])
    return BoxRows(images=[none], classes=none, boxes=np.empty((0, 4)), scores=np.empty(0), place=str)


def id_columns(detections: Detections) -> KeyColumns:
    return {"image_id": detections.image_ids.tolist(), "category_id": detections.categories.tolist()}
