"""`build m5 --transfer`: the five other views take their boxes from HCM 1000x."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from malaria_bench.core.files import PathLike
from malaria_bench.core.folders import staged_entries
from malaria_bench.core.labels import Objects, joined_objects
from malaria_bench.sources.records import RawField, Source
from malaria_bench.transfer.boxes import unseen_regions
from malaria_bench.transfer.chain import PAPER_CHAIN, Route
from malaria_bench.transfer.region import Outcome
from malaria_bench.transfer.summary import sentences
from malaria_bench.transfer.tree import REPORT_FILE, REVIEW_PAGE, transfer_regions


def still_missing(missing: Sequence[str]) -> list[str]:
    """What a download lacks, apart from the annotations that transfer derives. It checks for its source's itself."""
    return [part for part in missing if not part.startswith("the annotations of")]


def _derived(field: RawField, outcome: Outcome | None, classes: int) -> RawField:
    if outcome is None:  # the labelled view
        return field
    objects = outcome.objects
    if objects is None:
        return replace(field, annotated=False, objects=Objects())
    if outcome.corrected is None and outcome.source and isinstance(outcome.route, Route):
        unseen = unseen_regions(outcome.route.matrix, outcome.source.size, outcome.view.size, classes)
        objects = joined_objects(objects, unseen)
    return replace(field, annotated=True, objects=objects, box_source=outcome.box_source or "")


@contextmanager
def transferred(source: Source, classes: Sequence[str], folder: Path, corrections: PathLike | None) -> Iterator[None]:
    """Replace the source's boxes. Once the block has built the dataset in `folder`, the review page joins it."""
    with staged_entries(folder) as work:
        outcomes, report = transfer_regions(source.fields, classes, work=work, earlier=folder, corrections=corrections)
        by_photo = {outcome.view.raw.photo: outcome for outcome in outcomes}
        source.fields = [_derived(field, by_photo.get(field.photo), len(classes)) for field in source.fields]
        for outcome in outcomes:
            if outcome.objects is None:
                source.findings.add(f"Fields left unannotated by transfer ({outcome.status})", outcome.view.raw.photo)
        source.notes += [
            f"The boxes of every view but {PAPER_CHAIN[0]} were moved from it by registration, and are not the"
            f" published ones. The built folder has each field's route in {REPORT_FILE}, and a page at {REVIEW_PAGE}.",
            *sentences(report),
        ]
        yield
