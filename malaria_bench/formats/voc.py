"""Pascal VOC XML. Corners are taken as written, with no shift of one pixel, as today's labelling tools write them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, from_corners, to_corners
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Field
from malaria_bench.core.limits import are_coordinates, check_box_count

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FIX = "Correct the file, or remove it to leave its photo unannotated."


@dataclass(frozen=True)
class Voc:
    names: list[str]  # each box's class, as written
    boxes: Floats  # corners in the wrong order give a negative width or height
    difficult: Flags  # VOC's word for a box that is neither right nor wrong to find
    size: tuple[int, int] | None  # None where it is missing, zero, or given twice with different values


def parse_voc(content: bytes, where: object) -> Voc:
    if b"<!ENTITY" in content.replace(b"\0", b""):  # in UTF-16 too
        raise InputError(where, "declares XML entities, which can swell without bound", _FIX)
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(where, f"is not well-formed XML ({error})", _FIX) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(where, f"is not Pascal VOC: it starts with <{root.tag}>, not <annotation>", _FIX)
    objects = root.findall("object") + root.findall("objects/object")
    check_box_count(where, len(objects))
    names = [(each.findtext("name") or "").strip() for each in objects]
    corners = [[_number(each.findtext(f"bndbox/{corner}")) for corner in _CORNERS] for each in objects]
    for number, (name, box) in enumerate(zip(names, corners, strict=True), 1):
        if not name or not are_coordinates(box):
            raise InputError(where, f"object {number} lacks a <name>, or a number for {', '.join(_CORNERS)}", _FIX)
    difficult = [(each.findtext("difficult") or "").strip().lower() in ("1", "true") for each in objects]
    sizes = {(_number(size.findtext("width")), _number(size.findtext("height"))) for size in root.findall("size")}
    usable = [(round(width), round(height)) for width, height in sizes if 0 < width * height < math.inf]
    boxes = from_corners(np.array(corners, np.float64).reshape(-1, 4))
    return Voc(names, boxes, np.array(difficult, bool), usable[0] if len(usable) == 1 else None)


def _number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return math.nan


def format_voc(field: Field, names: Sequence[str]) -> bytes:
    """Category k is written as `names[k - 1]`, and a crowd as `difficult`."""
    root, objects = Element("annotation"), field.objects
    _add_texts(root, filename=field.file_name.rpartition("/")[2])
    _add_texts(SubElement(root, "size"), width=field.width, height=field.height, depth=3)
    for corners, category, crowd in zip(to_corners(objects.boxes), objects.categories, objects.crowd, strict=True):
        element = SubElement(root, "object")
        _add_texts(element, name=names[category - 1], pose="Unspecified", truncated=0, difficult=int(crowd))
        texts = {corner: f"{value:.10g}" for corner, value in zip(_CORNERS, corners, strict=True)}
        _add_texts(SubElement(element, "bndbox"), **texts)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8") + b"\n"


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
