"""COCO annotation files: read for `build` and `eval`, written for `export`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, get_args

import msgspec
import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Field, Objects, Origin
from malaria_bench.core.limits import MAX_COORDINATE, check_box_count, check_class_count

Id = int | str
_Side = Annotated[int, msgspec.Meta(gt=-int(MAX_COORDINATE), lt=int(MAX_COORDINATE))]
_FIX = "Correct it there."


class CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: _Side | None = None
    height: _Side | None = None
    sample_id: Id | None = None
    annotated: bool = True
    label: Any = None
    parasitemia: float | None = None
    region_id: Id | None = None
    box_source: str | None = None

    def __post_init__(self) -> None:
        self.label = int(self.label) if self.label in (0, 1) else None  # other tools put other things under this key


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False


class _Category(msgspec.Struct):
    id: Id
    name: str
    supercategory: Any = None


class _Document(msgspec.Struct):
    images: list[CocoImage]
    categories: list[_Category]
    annotations: list[_Annotation]
    info: Any = None


@dataclass(frozen=True)
class Coco:
    """A COCO file with one array row per box, in the file's order."""

    images: list[CocoImage]
    category_ids: list[Id]  # in ascending order
    names: list[str]  # category k, counted from 1, is the file's `category_ids[k - 1]` and is called `names[k - 1]`
    image_rows: Ints  # indices into `images`
    categories: Ints
    boxes: Floats
    crowd: Flags
    info: dict[str, Any]

    @property
    def origin(self) -> Origin:
        origin = self.info.get("origin")
        return next((known for known in get_args(Origin) if known == origin), "real")

    def objects_by_image(self) -> list[Objects]:
        order = np.argsort(self.image_rows, kind="stable")
        ends = np.cumsum(np.bincount(self.image_rows, minlength=len(self.images))).tolist()
        boxes, categories, crowd = self.boxes[order], self.categories[order], self.crowd[order]
        spans = map(slice, [0, *ends], ends)
        return [Objects(boxes[span], categories[span], crowd[span]) for span in spans]


def parse_coco(text: str | bytes, where: object) -> Coco:
    """Needs no `info`, `area`, `iscrowd` or annotation ids. Ids may be strings and have gaps; 7 and "7" are one id."""
    try:
        document = msgspec.json.decode(text, type=_Document, strict=False)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        fix = "It needs `images`, `categories`, and `annotations` with image_id, category_id and bbox."
        raise InputError(where, f"is not a COCO annotation file ({error})", fix) from error
    check_class_count(where, len(document.categories))
    rows = document.annotations
    categories = sorted(document.categories, key=lambda category: in_number_order(category.id))
    if _starts_with_no_class(categories) and not any(row.category_id in (0, "0") for row in rows):
        del categories[0]
    category_ids = [category.id for category in categories]
    boxes = np.fromiter(chain.from_iterable([row.bbox for row in rows]), np.float64, 4 * len(rows)).reshape(-1, 4)
    if not (finite := (abs(boxes) < MAX_COORDINATE).all(axis=1)).all():
        raise InputError(
            where, f"annotations[{finite.argmin()}] has a box that is not finite, or far outside any photo", _FIX
        )
    image_rows = _positions([row.image_id for row in rows], [each.id for each in document.images], "image", where)
    check_box_count(where, np.bincount(image_rows).max(initial=0))
    return Coco(
        images=document.images,
        category_ids=category_ids,
        names=[category.name for category in categories],
        image_rows=image_rows,
        categories=_positions([row.category_id for row in rows], category_ids, "category", where) + 1,
        boxes=boxes,
        crowd=np.array([row.iscrowd for row in rows], bool),
        info=document.info if isinstance(document.info, dict) else {},
    )


def _starts_with_no_class(categories: Sequence[_Category]) -> bool:
    """Whether category 0 is the background, or only groups the others, as in Roboflow's files."""
    if len(categories) < 2 or (first := categories[0]).id != 0:
        return False
    groups = [each.supercategory for each in categories]
    return first.name.strip("_").casefold() == "background" or groups == ["none", *[first.name] * (len(groups) - 1)]


def in_number_order(identifier: Id) -> tuple[int, str]:
    return len(str(identifier)), str(identifier)


def _positions(used: list[Id], declared: list[Id], kind: str, where: object) -> Ints:
    by_text = {str(identifier): position for position, identifier in enumerate(declared)}
    if len(by_text) < len(declared):
        repeated = Counter(map(str, declared)).most_common(1)[0][0]
        raise InputError(where, f"lists the {kind} id {repeated} twice", f"Give each {kind} its own id.")
    by_id = {identifier: by_text.get(str(identifier), -1) for identifier in set(used)}
    positions = np.fromiter(map(by_id.__getitem__, used), np.int64, len(used))
    if (positions < 0).any():
        row = int(positions.argmin())
        raise InputError(
            where, f"annotations[{row}] names the {kind} {used[row]!r}, which the file does not list", _FIX
        )
    return positions


def format_coco(fields: Sequence[Field], names: Sequence[str], info: dict[str, Any] | None = None) -> bytes:
    images = [
        {key: value for key in CocoImage.__struct_fields__[1:] if (value := getattr(field, key)) is not None}
        | {"id": field.image_id}
        for field in fields
    ]
    annotations: list[dict[str, Any]] = []
    for field in fields:
        objects = field.objects
        for box, category, crowd in zip(objects.boxes.tolist(), objects.categories, objects.crowd, strict=True):
            row = {"id": len(annotations) + 1, "image_id": field.image_id, "category_id": int(category), "bbox": box}
            annotations.append(row | {"area": box[2] * box[3], "iscrowd": int(crowd)})
    categories = [{"id": category, "name": name} for category, name in enumerate(names, 1)]
    document = {"info": info or {}, "images": images, "annotations": annotations, "categories": categories}
    return msgspec.json.encode(document)
