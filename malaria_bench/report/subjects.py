"""What a figure shows: entries of a leaderboard, and loose submissions scored on the spot."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from malaria_bench.core.detections import DataUsed, Provenance, read_sidecar
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike
from malaria_bench.report.entries import ENTRY_FILE, Entry, read_entry
from malaria_bench.report.scores import scores_of
from malaria_bench.scoring.result import Scored
from malaria_bench.scoring.truth import Truth


@dataclass(frozen=True)
class Subject:
    path: Path  # an entry's folder, or a submission
    entry: Entry
    scored: Scored | None = None  # for a submission

    def named(self, method: str) -> "Subject":
        provenance = msgspec.structs.replace(self.entry.provenance, method=method)
        return Subject(self.path, msgspec.structs.replace(self.entry, provenance=provenance), self.scored)


def stored_subject(folder: Path, entry: Entry) -> Subject:
    if entry.is_edited:
        raise InputError(folder, "has scores that were edited", "Restore it, or run `malaria-bench leaderboard`.")
    return Subject(folder, entry)


def open_subject(
    path: Path,
    data: PathLike | None,
    split: str | None,
    truth_of: Callable[[PathLike, str], Truth],
    score: Callable[[Path, Truth], Scored],
) -> Subject:
    if not path.exists():
        raise InputError(path, "does not exist", "Check the path.")
    if (path / ENTRY_FILE).is_file():
        return stored_subject(path, read_entry(path))
    sidecar = read_sidecar(path.absolute())
    recorded = sidecar.predicted_on
    data = data or (recorded.name if recorded else None)
    if not data:
        raise InputError(path, "does not say which data it is for", "Pass --data DATASET.")
    truth = truth_of(data, split or (recorded.split if recorded else "test"))
    scored = score(path, truth)
    unbuilt = DataUsed(name=Path(data).name, split="test", version="", fingerprint=str(data), origin=truth.origin)
    provenance = sidecar.provenance or Provenance(method=Path(path.absolute().name.removesuffix(".gz")).stem)
    return Subject(
        path, Entry(provenance=provenance, tested_on=truth.used or unbuilt, scores=scores_of(scored)), scored
    )


def name_apart(given: Sequence[Subject], names: Sequence[str], others: Sequence[Subject]) -> list[Subject]:
    """Submissions that nothing else tells apart go by their paths, or they would fold as one method's runs."""
    if names and len(names) != len(given):
        raise InputError("--name", f"was given {len(names)} times for {len(given)} submissions", "Name each once.")
    if names:
        return [subject.named(name) for subject, name in zip(given, names, strict=True)]
    runs = Counter(subject.entry.name for subject in (*given, *others))
    return [each.named(str(each.path)) if runs[each.entry.name] > 1 else each for each in given]


def select(
    subjects: Sequence[Subject], data: PathLike | None, methods: Sequence[str], budget: int | None, split: str | None
) -> list[Subject]:
    """The entries that match every filter given. A dataset's name alone takes all its configs."""
    known = sorted({subject.entry.provenance.method for subject in subjects})
    for method in methods:
        if method not in known:
            raise InputError("--method", f"no entry has the method {method!r}", suggest(method, known))

    def wanted(entry: Entry) -> bool:
        run, test = entry.provenance, entry.tested_on
        return (
            (data is None or Path(data).name in (test.name, test.name.partition(":")[0]))
            and (not methods or run.method in methods)
            and budget in (None, run.budget)
            and split in (None, test.split)
        )

    return [subject for subject in subjects if wanted(subject.entry)]
