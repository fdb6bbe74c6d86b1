"""What a built dataset holds, for its card and for `inspect`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def tally_table(tallies: Mapping[str, Tally], heading: str, fingerprints: Iterable[str | None] = ()) -> list[list[str]]:
    """A header and one row a tally, without the columns that would say nothing."""
    each = list(tallies.values())
    before = {
        "fields": [one.fields for one in each],
        "unannotated": [one.fields - one.annotated for one in each],
        "samples": [one.samples for one in each],
        "positive": [one.positive for one in each],
        "negative": [one.negative for one in each],
    }
    counts = [(title, column) for title, column in before.items() if any(column)]
    counts += [(name, [one.boxes[name] for one in each]) for name in each[0].boxes]
    counts += [("ignored regions", crowds)] if any(crowds := [one.crowds for one in each]) else []
    columns = [[heading, *tallies], *([title, *(f"{count:,}" for count in column)] for title, column in counts)]
    if fingerprints:
        columns.append(["fingerprint", *map(str, fingerprints)])
    return [list(row) for row in zip(*columns, strict=True)]
