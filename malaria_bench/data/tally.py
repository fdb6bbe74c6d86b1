"""What a built dataset holds, for its card and for `inspect`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from malaria_bench.core.boxes import sides
from malaria_bench.core.labels import Field
from malaria_bench.data.budgets import BUDGETS, DRAWS, in_budget


@dataclass(frozen=True)
class Tally:
    fields: int
    annotated: int
    samples: int
    positive: int
    negative: int
    boxes: dict[str, int]  # by class, crowds apart
    crowds: int


def tally(fields: Sequence[Field], classes: Sequence[str]) -> Tally:
    labels = list({field.sample_id: field.label for field in fields}.values())
    categories = np.concatenate(
        [np.empty(0, int), *(field.objects.categories[~field.objects.crowd] for field in fields)]
    )
    return Tally(
        fields=len(fields),
        annotated=sum(field.annotated for field in fields),
        samples=len(labels),
        positive=labels.count(1),
        negative=labels.count(0),
        boxes=dict(zip(classes, np.bincount(categories, minlength=len(classes) + 1)[1:].tolist(), strict=True)),
        crowds=sum(
            len(np.unique(each.objects.boxes[each.objects.crowd], axis=0))
            for each in fields
            if each.objects.crowd.any()
        ),
    )


def tally_budgets(training: Sequence[Field], classes: Sequence[str]) -> dict[int, list[Tally]]:
    """For each budget, one tally a draw."""
    return {
        budget: [tally([each for each in training if in_budget(each, budget, draw)], classes) for draw in range(DRAWS)]
        for budget in BUDGETS
    }


def box_sides(fields: Sequence[Field], classes: Sequence[str]) -> dict[str, list[float]]:
    """The 5th, 50th and 95th percentile of a box's side in pixels, for each class that has boxes."""
    solid = [field.objects[~field.objects.crowd] for field in fields]
    lengths, categories = (
        np.concatenate([sides(each.boxes) for each in solid]),
        np.concatenate([each.categories for each in solid]),
    )
    return {
        name: np.percentile(lengths[categories == category], [5, 50, 95]).round(1).tolist()
        for category, name in enumerate(classes, 1)
        if category in categories
    }


def samples_across_splits(splits: Mapping[str, Sequence[Field]]) -> list[str]:
    homes = defaultdict(set)
    for split, fields in splits.items():
        for field in fields:
            homes[field.sample_id].add(split)
    return sorted(sample for sample, names in homes.items() if len(names) > 1)


def tally_table(tallies: Mapping[str, Tally], heading: str) -> list[list[str]]:
    """A header and one row a tally, without the columns that would say nothing."""
    rows = {
        name: {
            "fields": each.fields,
            "unannotated": each.fields - each.annotated,
            "samples": each.samples,
            "positive": each.positive,
            "negative": each.negative,
            **{f"{name} boxes": count for name, count in each.boxes.items()},
            "ignored regions": each.crowds,
        }
        for name, each in tallies.items()
    }
    columns = [
        key for key in next(iter(rows.values())) if key.endswith(" boxes") or any(row[key] for row in rows.values())
    ]
    header = [heading, *(column.removesuffix(" boxes") for column in columns)]
    return [header, *([name, *(f"{row[column]:,}" for column in columns)] for name, row in rows.items())]
