"""Compares a download with what its builder expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from malaria_bench.core.errors import InputError
from malaria_bench.data.builder import Builder, Counts
from malaria_bench.sources.records import RawField, Source

_SIZES = {"fields": "fields", "annotated_fields": "annotated fields", "samples": "samples"}


@dataclass(frozen=True)
class Comparison:
    what: str
    found: int
    expected: int | None
    reported: int | None


def compare_counts(source: Source, builder: Builder) -> list[Comparison]:
    """Counts as the source gives them, before classes are merged or boxes repaired."""
    found = _flatten(_count(source.fields, source.classes or builder.classes))
    expected, reported = _flatten(builder.expect), _flatten(builder.reported)
    return [
        Comparison(what, found.get(what, 0), expected.get(what), reported.get(what)) for what in expected | reported
    ]


def check_complete(
    source: Source, comparisons: Sequence[Comparison], where: object, *, allow_partial: bool
) -> list[str]:
    """What the download lacks. Another number of boxes is a change of labels, which the fingerprints show."""
    lacking = source.missing + [
        f"{each.found:,} of {each.expected:,} {each.what} were found"
        for each in comparisons
        if each.what in _SIZES.values() and each.expected is not None and each.found < each.expected
    ]
    lacking = [sentence.rstrip(".") for sentence in lacking]
    if not source.fields:
        cause = "; ".join(["holds no field that can be built", *lacking])
        raise InputError(where, cause, "Check that --raw holds both the photos and their annotations.")
    if lacking and not allow_partial:
        fix = "Complete it, or pass --allow-partial: a partial build is never ranked with a complete one."
        raise InputError(where, f"is incomplete: {'; '.join(lacking)}", fix)
    return lacking


def _count(fields: Sequence[RawField], classes: Sequence[str]) -> Counts:
    categories = np.concatenate(
        [np.empty(0, int), *(field.objects.categories[~field.objects.crowd] for field in fields)]
    )
    return Counts(
        fields=len(fields),
        annotated_fields=sum(field.annotated for field in fields),
        samples=len({field.sample_id for field in fields}),
        boxes={name: int((categories == category).sum()) for category, name in enumerate(classes, 1)},
    )


def _flatten(counts: Counts) -> dict[str, int]:
    sizes = {what: count for key, what in _SIZES.items() if (count := getattr(counts, key)) is not None}
    return sizes | {f"{name} boxes": count for name, count in counts.boxes.items()}
