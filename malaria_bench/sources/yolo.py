"""The user's own YOLO data: a text file for each photo, and class names in `data.yaml` or `classes.txt`."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec
import numpy as np
import yaml

from malaria_bench.core.errors import InputError
from malaria_bench.core.limits import (
    MAX_CLASSES,
    MAX_SETTINGS_BYTES,
    LimitError,
    check_class_count,
    check_depth,
    check_size,
)
from malaria_bench.data.builder import Builder
from malaria_bench.data.manifest import SPLITS
from malaria_bench.formats.yolo import parse_yolo_labels
from malaria_bench.sources.layout import CLASS_LISTS, Annotation, class_lists, read_pairs
from malaria_bench.sources.own_splits import split_lists
from malaria_bench.sources.photo_index import ByFolder
from malaria_bench.sources.records import Source
from malaria_bench.sources.tree import RawFile, RawTree

_MOST_ALIASES = 10  # each can double what a merge key copies


class _DataYaml(msgspec.Struct):
    names: list[str | int] | dict[int, str | int] = []
    train: str | list[str] | None = None
    validation: str | list[str] | None = msgspec.field(default=None, name="val")
    test: str | list[str] | None = None


def read(tree: RawTree, builder: Builder) -> Source:
    settings = _read_settings(tree)
    lists = _class_lists(tree, settings)
    places = _places(next(iter(settings.values()), _DataYaml()))
    main = next(iter(lists.values()), [])
    classes = list(main)
    by_folder: dict[PurePosixPath, list[str]] = {}

    def annotation(file: RawFile) -> Annotation:
        objects = parse_yolo_labels(file.read_text(), file)
        categories = objects.categories
        if file.path.parent not in by_folder:
            by_folder[file.path.parent] = _names_for(file, lists)
        names = by_folder[file.path.parent]
        if (highest := categories.max(initial=0)) > (len(names) or MAX_CLASSES):
            cause = f"uses class {highest - 1}, and {len(names)} classes are named"
            raise InputError(file, cause, "YOLO classes count from 0: correct the file, or the names in data.yaml.")
        if names != main:  # labelling tools number the classes afresh in each folder
            categories = np.array([0, *(_category(name, classes) for name in names)])[categories]
        return Annotation(replace(objects, categories=categories), normalised=True)

    other_text = {*split_lists(tree, places), *tree.named(rf"{CLASS_LISTS}|(trainval|readme[^/]*|licen[cs]e)\.txt")}
    source = read_pairs(
        tree, [file for file in tree.named(r"[^/]+\.txt") if file not in other_text], annotation, places
    )
    if not classes:
        classes = list(map(str, range(max(field.objects.categories.max(initial=0) for field in source.fields))))
    source.classes = tuple(classes)
    source.class_ids = {name: str(number) for number, name in enumerate(classes)}
    return source


def _class_lists(tree: RawTree, settings: dict[RawFile, _DataYaml]) -> dict[RawFile, list[str]]:
    """A text list below a YAML file may order its classes otherwise. With other names, it is one that was renamed."""
    stated = {file: _names(each, file) for file, each in settings.items() if each.names}
    by_folder, lists = {file.path.parent: file for file in reversed(stated)}, dict(stated)
    for file, names in class_lists(tree).items():
        above = next((by_folder[folder] for folder in file.path.parents if folder in by_folder), None)
        numbers = {name.casefold(): number for number, name in enumerate(stated[above] if above else names)}
        own = [name.casefold() for name in names]
        if above and list(numbers)[: len(own)] == own:  # written before the later classes were added
            lists[file] = stated[above]
        elif numbers.keys() >= set(own):
            lists[file] = names
        elif any(numbers.get(name, number) != number for number, name in enumerate(own)):
            raise InputError(file, f"names and numbers the classes otherwise than {above}", "Remove the wrong list.")
    return lists


def _names_for(file: RawFile, lists: dict[RawFile, list[str]]) -> list[str]:
    """By the nearest list above the file or, failing that, beside it."""
    above = [each for each in lists if file.path.is_relative_to(each.path.parent)]
    if above:
        return lists[max(above, key=lambda each: len(each.path.parts))]
    beside = ByFolder(lists).nearest(file)
    for other in beside[1:]:
        if list(map(str.casefold, lists[other])) != list(map(str.casefold, lists[beside[0]])):
            raise InputError(file, f"could follow {beside[0]} or {other}", "Put the right class list in its folder.")
    return lists[beside[0]] if beside else []


def _category(name: str, classes: list[str]) -> int:
    """Adds a name that is new."""
    known = [each.casefold() for each in classes]
    if name.casefold() in known:
        return known.index(name.casefold()) + 1
    classes.append(name)
    return len(classes)


def _read_settings(tree: RawTree) -> dict[RawFile, _DataYaml]:
    """`data.yaml` first, and then from the top folder down."""
    settings = {}
    for file in sorted(tree.named(r"[^/]+\.ya?ml"), key=lambda file: (file.path.stem != "data", len(file.path.parts))):
        text = file.read_text()
        if file.path.stem == "data" or re.search(r"""(?m)(^|[{,] *)["']?names["']? *:""", text):
            try:
                _check_limits(text, file)
                settings[file] = msgspec.yaml.decode(text, type=_DataYaml | None, strict=False) or _DataYaml()
            except LimitError:
                raise
            # PyYAML lets the last three out on values such as the date 2020-13-45.
            except (msgspec.DecodeError, yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
                fix = "Give `names` as a list, and `train`, `val` and `test` as paths."
                raise InputError(file, f"is not a YOLO data file ({error})", fix) from error
    return settings


def _check_limits(text: str, file: RawFile) -> None:
    """By its events, since loading deep YAML overflows the stack of PyYAML's C parser."""
    check_size(file, file.size, MAX_SETTINGS_BYTES)
    depth = aliases = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        check_depth(file, depth)
        if (aliases := aliases + isinstance(event, yaml.AliasEvent)) > _MOST_ALIASES:
            raise LimitError(file, f"has more than {_MOST_ALIASES} YAML aliases", "Write their values out.")


def _names(settings: _DataYaml, file: RawFile) -> list[str]:
    names = settings.names
    check_class_count(file, len(names))
    if isinstance(names, dict) and sorted(names) != list(range(len(names))):
        raise InputError(file, "does not number its `names` 0, 1, 2 and so on", "Name every class from 0.")
    return [str(names[number]) for number in range(len(names))]


def _places(settings: _DataYaml) -> dict[str, str]:
    """A place that serves two splits belongs to the earlier."""
    places: dict[str, str] = {}
    for split in SPLITS:
        paths = getattr(settings, split) or []
        for path in [paths] if isinstance(paths, str) else paths:
            places.setdefault(path, split)
    return places
