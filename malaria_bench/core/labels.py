"""What is known of fields, without their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.errors import InputError, suggest

WHITE_CELL = "wbc"
Origin = Literal["real", "simulated", "synthetic"]


@dataclass(frozen=True)
class Objects:
    """The boxes of one field. A region that every class ignores is a crowd box of each class, as in COCO."""

    boxes: Floats = field(default_factory=lambda: np.empty((0, 4)))
    categories: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # from 1
    crowd: Flags = field(default_factory=lambda: np.empty(0, bool))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, keep: Flags | Ints) -> "Objects":
        return Objects(self.boxes[keep], self.categories[keep], self.crowd[keep])


def joined_objects(*every: Objects) -> Objects:
    return Objects(
        *map(np.concatenate, zip(*((each.boxes, each.categories, each.crowd) for each in every), strict=True))
    )


def categories_of(labels: Sequence[str], names: Sequence[str], where: object) -> list[int]:
    """In any letter case."""
    known = [name.casefold() for name in names]
    for label in labels:
        if label.casefold() not in known:
            raise InputError(where, f"has the unknown class {label!r}", suggest(label, names))
    return [known.index(label.casefold()) + 1 for label in labels]


@dataclass(frozen=True, kw_only=True)
class Field:
    """A dataset's row without its photo."""

    image_id: int
    file_name: str
    width: int
    height: int
    sample_id: str
    label: int | None = None
    parasitemia: float | None = None
    annotated: bool = True
    objects: Objects = field(default_factory=Objects)
    budget: tuple[int | None, ...] = (None, None, None)  # per draw; None outside the annotated training fields
    fold: int = 0
    region_id: str | None = None
    box_source: str | None = None


@dataclass(frozen=True)
class Classes:
    """A dataset's classes. Category k is `names[k - 1]`; 0 is the background."""

    names: tuple[str, ...]
    white_cells: tuple[str, ...] = ()
    partly_labelled: tuple[str, ...] = ()

    @property
    def scored(self) -> list[int]:
        """The categories that are trained on and scored."""
        return [category for category, name in enumerate(self.names, 1) if name not in self.partly_labelled]

    @property
    def parasites(self) -> list[int]:
        """The categories that the headline figures average over."""
        return [category for category in self.scored if not self.is_white_cell(category)]

    @property
    def groups(self) -> list[int]:
        """For each scored category, which kind of object it is: parasites are 0, and white cells 1."""
        return [int(self.is_white_cell(category)) for category in self.scored]

    def is_white_cell(self, category: int) -> bool:
        return self.names[category - 1].casefold() in {WHITE_CELL, *map(str.casefold, self.white_cells)}
