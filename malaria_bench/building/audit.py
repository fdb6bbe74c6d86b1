"""Checks the written shards as a whole, and describes them for the manifest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from malaria_bench.building.fitting import Facts
from malaria_bench.building.shards import Plan, Receipt
from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Classes
from malaria_bench.data.fingerprint import fingerprint
from malaria_bench.data.manifest import ConfigEntry, SplitEntry
from malaria_bench.sources.records import Findings, RawField

_FEW_MISFITS, _MISFIT_SHARE = 10, 0.3


@dataclass(frozen=True)
class Written:
    plan: Plan
    receipt: Receipt


def _rows(shards: Sequence[Written]) -> Iterator[tuple[RawField, Facts]]:
    for shard in shards:
        yield from zip((row.raw for row in shard.plan.rows), shard.receipt.rows, strict=True)


def check_boxes_fit(shards: Sequence[Written]) -> None:
    """A few stray boxes are repaired. Many mean that the numbers are not what the format says."""
    rows = list(_rows(shards))
    misfits, boxes = sum(facts.misfits for _, facts in rows), sum(len(field.objects) for field, _ in rows)
    if misfits > _MISFIT_SHARE * boxes and (misfits > _FEW_MISFITS or misfits == boxes > 1):
        worst = max(rows, key=lambda row: row[1].misfits)[0]
        cause = f"does not fit its boxes: {misfits:,} of all {boxes:,} are mostly outside their photo, or under a pixel"
        fix = "COCO has x, y, width and height in pixels; VOC has corners; YOLO has a centre and size from 0 to 1."
        raise InputError(worst.photo, cause, fix)


def describe_config(
    shards: Sequence[Written], classes: Classes, object_size: float | None, findings: Findings
) -> ConfigEntry:
    """Adds the config's repairs, leaks and contradictions to the findings."""
    copies, homes = defaultdict(list), defaultdict(set)
    for field, facts in _rows(shards):
        copies[facts.pixels_digest].append(field)
        homes[field.patient or field.sample_id].add(field.split)
        for repair in facts.repairs:
            findings.add(repair, field.photo)
        if field.label == 0 and set(field.objects.categories[~field.objects.crowd].tolist()) & set(classes.parasites):
            findings.add("Photos with a parasite in a sample labelled negative, kept", field.photo)
    leaks = []
    for same in (same for same in copies.values() if len(same) > 1):
        line = " = ".join(f"{field.file_name} ({field.split})" for field in same)
        if len({field.split for field in same}) > 1:
            leaks.append(line)
            findings.add("LEAK: the same photo in more than one split", line)
        else:
            findings.add("The same photo more than once in a split, kept", line)
    kind = "LEAK: samples in more than one of the source's splits"
    for patient in sorted(
        {patient for patient, splits in homes.items() if len(splits) > 1} - set(findings.kinds.get(kind, ()))
    ):
        findings.add(kind, patient)
    splits = {
        split: _split_entry([shard for shard in shards if shard.plan.split == split], classes)
        for split in dict.fromkeys(shard.plan.split for shard in shards)
    }
    return ConfigEntry(splits=splits, object_size=object_size, leaks=tuple(leaks))


def _split_entry(shards: Sequence[Written], classes: Classes) -> SplitEntry:
    digests = [facts.digest for _, facts in _rows(shards)]
    names = tuple(shard.receipt.name for shard in shards)
    return SplitEntry(shards=names, fields=len(digests), fingerprint=fingerprint(digests, classes))
