"""Training fields, stripped to what a method may see."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from malaria_bench.core.boxes import Floats, sides
from malaria_bench.core.labels import Classes, Field, Objects, joined_objects
from malaria_bench.data.budgets import in_budget
from malaria_bench.data.store import StoredSplit


@dataclass(frozen=True)
class Example:
    """A photo and its boxes, in the run's categories. It has no file name, since M5's names give the labels away."""

    dataset: str
    width: int
    height: int
    read: Callable[[], bytes]
    objects: Objects
    image_id: int = 0


@dataclass(frozen=True)
class Sample:
    """One patient's photos, without their boxes."""

    label: int | None
    fold: int
    parasitemia: float | None
    photos: list[Example]


def merge_classes(every: Sequence[Classes]) -> Classes:
    """The classes that a run learns: those that any of its datasets labels fully, matched by name."""
    names: dict[str, str] = {}
    white_cells = []
    for classes in every:
        for category in classes.scored:
            name = classes.names[category - 1]
            if name.casefold() not in names:
                names[name.casefold()] = name
                white_cells += [name] * classes.is_white_cell(category)
    return Classes(tuple(names.values()), tuple(white_cells))


def category_map(source: Classes, target: Classes) -> np.ndarray:
    """Indexed by a source category, gives the target's of the same name; 0 where either does not score it."""
    by_name = {target.names[category - 1].casefold(): category for category in target.scored}
    mapping = np.zeros(len(source.names) + 1, np.int64)
    for category in source.scored:
        mapping[category] = by_name.get(source.names[category - 1].casefold(), 0)
    return mapping


def labelled_examples(split: StoredSplit, classes: Classes, budget: int, draw: int) -> list[Example]:
    """The fields whose boxes the budget pays for."""
    mapping = category_map(split.classes, classes)
    # A dataset that boxes no white cells still shows them, and finding one there is no mistake.
    partly = {name.casefold() for name in split.classes.partly_labelled}
    boxes_white_cells = split.classes.scored != split.classes.parasites
    unlabelled = [
        category
        for category, name in enumerate(classes.names, 1)
        if name.casefold() in partly or (classes.is_white_cell(category) and not boxes_white_cells)
    ]
    return [
        ignoring(replace(photo, objects=_objects(field, mapping)), unlabelled)
        for photo, field in zip(bare_examples(split), split.fields, strict=True)
        if in_budget(field, budget, draw)
    ]


def bare_examples(split: StoredSplit) -> list[Example]:
    """Every field, with no box."""
    return [
        Example(split.used.name, field.width, field.height, partial(split.photo, row), Objects(), field.image_id)
        for row, field in enumerate(split.fields)
    ]


def samples_of(split: StoredSplit) -> list[Sample]:
    samples: dict[str, Sample] = {}
    for photo, field in zip(bare_examples(split), split.fields, strict=True):
        samples.setdefault(field.sample_id, Sample(field.label, field.fold, field.parasitemia, [])).photos.append(photo)
    return list(samples.values())


@dataclass(frozen=True)
class _WithDecoys(Classes):
    decoys: int = 0

    @property
    def groups(self) -> list[int]:
        reported = super().groups[: len(self.names) - self.decoys]
        return reported + [max(reported) + 1] * self.decoys


def with_decoys(classes: Classes, decoys: Sequence[str]) -> Classes:
    """Decoys come last. Like white cells they are no parasites, but they are a group of their own."""
    return _WithDecoys((*classes.names, *decoys), (*classes.white_cells, *decoys), decoys=len(decoys))


def of_one_class(boxes: Floats, category: int, *, crowd: bool = False) -> Objects:
    return Objects(boxes, np.full(len(boxes), category, np.int64), np.full(len(boxes), crowd))


def ignoring(example: Example, categories: Iterable[int]) -> Example:
    """Finding those classes anywhere in the photo is then neither right nor wrong."""
    whole = np.array([[0.0, 0.0, example.width, example.height]])
    crowds = (of_one_class(whole, category, crowd=True) for category in categories)
    return replace(example, objects=joined_objects(example.objects, *crowds))


def _objects(field: Field, mapping: np.ndarray) -> Objects:
    kept = field.objects[(mapping[field.objects.categories] > 0) & (sides(field.objects.boxes) > 0)]
    return replace(kept, categories=mapping[kept.categories])
