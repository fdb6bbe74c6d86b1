"""Holds each stored entry to its predictions, its checksum and the rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from malaria_bench.core.detections import DataUsed
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.core.progress import track
from malaria_bench.data.store import StoredSplit
from malaria_bench.report.entries import Entry, damage, read_entries
from malaria_bench.report.rescoring import rescore
from malaria_bench.report.rules import breaches
from malaria_bench.report.scores import differences, scores_of
from malaria_bench.report.truths import built_splits, kept_splits
from malaria_bench.scoring.truth import Truth


@dataclass
class Audit:
    folder: Path
    entry: Entry
    faults: list[str] = field(default_factory=list)  # what re-scoring cannot put right
    unchecked: str | None = None  # why it could not be re-scored here
    wrong_scores: list[str] = field(default_factory=list)
    corrected: Entry | None = None  # with the right scores, where the stored ones are wrong


def audit(leaderboard: Path, root: PathLike | None) -> list[Audit]:
    audits = [Audit(folder, entry) for folder, entry in read_entries(leaderboard)]
    splits = kept_splits(leaderboard) | built_splits(root)
    truth_of = cache(Truth.of_split)
    for each in track(audits, "Re-scoring") if audits else []:
        _inspect(each, splits, truth_of)
    return audits


def _inspect(audit: Audit, splits: Mapping[str, StoredSplit], truth_of: Callable[[StoredSplit], Truth]) -> None:
    entry, tested = audit.entry, audit.entry.tested_on
    audit.faults += [cause for cause, _ in breaches(entry)]
    if cause := damage(audit.folder, entry):
        audit.faults.append(cause)
        audit.unchecked = "its predictions are damaged"
    elif split := splits.get(tested.fingerprint):
        _compare(audit, split.used, truth_of(split))
    else:
        other = any((each.used.name, each.used.split) == (tested.name, tested.split) for each in splits.values())
        audit.unchecked = f"{tested.name} is {'built here with other photos or labels' if other else 'not built here'}"
        if entry.is_edited:
            audit.faults.append(f"its scores were edited, and {audit.unchecked} to compute them again")


def _compare(audit: Audit, built: DataUsed, truth: Truth) -> None:
    entry = audit.entry
    for trait in ("split", "origin"):
        if (recorded := getattr(entry.tested_on, trait)) != getattr(built, trait):
            audit.faults.append(f"its test set has {trait} = {getattr(built, trait)}, not {recorded}")
    try:
        scores = scores_of(rescore(audit.folder, entry, truth))
    except InputError as error:
        audit.faults.append(f"its predictions cannot be scored: {error.cause}")
        audit.unchecked = "its predictions are refused"
        return
    if wrong := differences(entry.scores, scores):
        audit.wrong_scores.append(f"its stored scores are not its predictions' ({'; '.join(wrong)})")
    elif entry.is_edited:
        audit.wrong_scores.append("its record was edited")
    if audit.wrong_scores:
        audit.corrected = entry.with_scores(scores)
