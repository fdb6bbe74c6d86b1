"""The labels that a submission is scored against, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.detections import DataUsed
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes, Field, Objects, Origin
from malaria_bench.scoring.overlaps import Placed

if TYPE_CHECKING:
    from malaria_bench.data.store import StoredDataset, StoredSplit


@dataclass(frozen=True)
class Truth:
    fields: Sequence[Field]
    classes: Classes
    name: str = "the truth"
    used: DataUsed | None = None  # None for a plain COCO file
    origin: Origin = "real"
    dataset: "StoredDataset | None" = None
    # A COCO file's own ids, which need not be the fields' and categories' numbers.
    image_keys: Sequence[int | str] = ()
    category_keys: Sequence[int | str] = ()

    @classmethod
    def of_split(cls, split: "StoredSplit") -> "Truth":
        return cls(split.fields, split.classes, split.used.name, split.used, split.used.origin)

    def __str__(self) -> str:
        return f"the {self.used.split} split of {self.name}" if self.used else self.name

    @cached_property
    def image_ids(self) -> Ints:
        return np.array([field.image_id for field in self.fields], np.int64)

    @cached_property
    def sizes(self) -> Floats:
        """(fields, 2) widths and heights; 0 where a COCO file gives none."""
        return np.array([(field.width, field.height) for field in self.fields], np.float64).reshape(-1, 2)

    @cached_property
    def annotated(self) -> Flags:
        return np.array([field.annotated for field in self.fields], bool)

    def rows_of(self, image_ids: Ints) -> Ints:
        order = np.argsort(self.image_ids)
        rows = order.take(np.searchsorted(self.image_ids[order], image_ids), mode="clip")
        unknown = image_ids[self.image_ids[rows] != image_ids]
        if len(unknown):
            raise InputError(f"Image {unknown[0]}", f"is not in {self}", "Predict on that split.")
        return rows

    @cached_property
    def is_scored(self) -> Flags:
        """By category, like `is_parasite` and `is_white_cell`."""
        return self._by_category(self.classes.scored)

    @cached_property
    def is_parasite(self) -> Flags:
        return self._by_category(self.classes.parasites)

    @cached_property
    def is_white_cell(self) -> Flags:
        return self._by_category(list(filter(self.classes.is_white_cell, range(1, len(self.classes.names) + 1))))

    def _by_category(self, categories: list[int]) -> Flags:
        return np.array([category in categories for category in range(len(self.classes.names) + 1)])

    @cached_property
    def _scored_objects(self) -> tuple[Placed, Flags]:
        parts = [field.objects for field in self.fields] or [Objects()]
        rows = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        categories = np.concatenate([part.categories for part in parts])
        keep = self.annotated[rows] & self.is_scored[categories]
        objects = Placed(rows, categories, np.concatenate([part.boxes for part in parts], dtype=np.float64))
        return objects.where(keep), np.concatenate([part.crowd for part in parts])[keep]

    @property
    def objects(self) -> Placed:
        """The boxes of the scored classes on the annotated fields."""
        return self._scored_objects[0]

    @property
    def crowd(self) -> Flags:
        return self._scored_objects[1]

    def count_per_field(self, wanted: Flags) -> Ints:
        """The true boxes of the `wanted` categories, without crowds."""
        return np.bincount(self.objects.rows[wanted[self.objects.categories] & ~self.crowd], minlength=len(self.fields))

    @cached_property
    def samples(self) -> list[str]:
        return sorted({field.sample_id for field in self.fields})

    @cached_property
    def sample_of(self) -> Ints:
        """For each field, its place in `samples`."""
        places = {sample: place for place, sample in enumerate(self.samples)}
        return np.array([places[field.sample_id] for field in self.fields], np.int64)

    def sum_per_sample(self, per_field: Ints | Flags) -> Ints:
        return np.bincount(self.sample_of, per_field, len(self.samples)).astype(np.int64)

    @cached_property
    def labels(self) -> Floats:
        """By sample; NaN where unknown, like `parasitemia`."""
        return self._by_sample([field.label for field in self.fields])

    @cached_property
    def parasitemia(self) -> Floats:
        return self._by_sample([field.parasitemia for field in self.fields])

    def _by_sample(self, per_field: Sequence[float | None]) -> Floats:
        per_sample = np.full(len(self.samples), np.nan)
        np.fmax.at(per_sample, self.sample_of, np.array(per_field, np.float64))
        return per_sample
