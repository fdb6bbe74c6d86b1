"""The user's own YOLO data: a text file for each photo, and class names in `data.yaml` or `classes.txt`."""

import msgspec
import numpy as np

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Objects
from malaria_bench.data.builder import Builder
from malaria_bench.formats.yolo import parse_yolo
from malaria_bench.sources.layout import CLASS_LISTS, SPLIT_LISTS, Annotation, read_class_list, read_pairs
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawFile, RawTree

_MOST_UNNAMED_CLASSES = 1000
_LARGEST_SHARE = 2  # a box may pass the edge, but not by a whole photo


class _DataYaml(msgspec.Struct):
    names: list[str | int] | dict[int, str | int] = []


def read(tree: RawTree, builder: Builder) -> Source:
    names = _names_in_yaml(tree) or read_class_list(tree)
    other_text = set(tree.named(rf"{SPLIT_LISTS}|{CLASS_LISTS}|(trainval|readme[^/]*|licen[cs]e)\.txt"))

    def annotation(file: RawFile) -> Annotation:
        categories, boxes, _ = parse_yolo(file.read_text(), file)
        if np.abs(boxes).max(initial=0) > _LARGEST_SHARE:
            raise InputError(
                file, "holds pixels, not shares", "Divide x and w by the width, and y and h by the height."
            )
        if (highest := categories.max(initial=0)) > (len(names) or _MOST_UNNAMED_CLASSES):
            cause = f"uses class {highest - 1}, and {len(names)} classes are named"
            raise InputError(file, cause, "YOLO classes count from 0: correct the file, or the names in data.yaml.")
        return Annotation(Objects(boxes, categories, np.zeros(len(boxes), bool)), normalised=True)

    source = read_pairs(tree, [file for file in tree.named(r"[^/]+\.txt") if file not in other_text], annotation)
    if not names:
        names = list(map(str, range(max(field.objects.categories.max(initial=0) for field in source.fields))))
    source.classes = tuple(names)
    source.class_ids = {name: str(number) for number, name in enumerate(names)}
    return source


def _names_in_yaml(tree: RawTree) -> list[str]:
    for file in sorted(tree.named(r"[^/]+\.ya?ml"), key=lambda file: (file.path.stem != "data", len(file.path.parts))):
        if "names" not in (text := file.read_text()):
            continue
        try:
            names = msgspec.yaml.decode(text, type=_DataYaml, strict=False).names
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(file, f"is not a YOLO data file ({error})", "Give `names` as a list.") from error
        if isinstance(names, dict) and sorted(names) != list(range(len(names))):
            raise InputError(file, "does not number its `names` 0, 1, 2 and so on", "Name every class from 0.")
        if names:
            return [str(names[number]) for number in range(len(names))]
    return []
