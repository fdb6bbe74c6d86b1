"""Folds draws and seeds into rows, names them, and ranks those that may be compared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from malaria_bench.core.detections import DataUsed
from malaria_bench.report.entries import TIME_LIMIT, Entry
from malaria_bench.report.variants import name_variants

T = TypeVar("T")
SOURCE_ONLY, ORACLE = "source-only", "oracle"
ORIGIN_WORDS = {"real": "real", "simulated": "simulated", "synthetic": "drawn"}


class Spread(NamedTuple):
    mean: float | None
    sd: float | None


@dataclass(frozen=True)
class Row:
    """The draws and seeds of one method in one setting."""

    entries: tuple[Entry, ...]
    tested_on: str
    trained_on: str
    target: str | None
    variant: str  # what sets this row apart from the method's other rows

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def method(self) -> str:
        return self.first.provenance.method

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def training(self) -> str:
        return f"{self.trained_on} → {self.target}" if self.target else self.trained_on

    @property
    def detector(self) -> str | None:
        return self.first.provenance.detector

    @property
    def supervision(self) -> str:
        return ", ".join(self.first.provenance.supervision)

    @property
    def is_paired(self) -> bool:
        return "pairing" in self.first.provenance.supervision

    @property
    def is_registered(self) -> bool:
        """Whether it trains on boxes that registration moved onto the target's photos."""
        return bool(self.target) and "registered" in f"{self.method} {self.supervision}".casefold()

    @property
    def budget(self) -> int:
        return self.first.provenance.budget

    @property
    def time_limit(self) -> float | None:
        limit = self.first.provenance.settings.get(TIME_LIMIT)
        return limit if isinstance(limit, int | float) else None

    @cached_property
    def ap50(self) -> Spread:
        return self.spread("ap50")

    def values(self, score: str) -> list[Any]:
        """One field of each run's `Scores`, or nothing unless every run has it."""
        values = [getattr(entry.scores, score) for entry in self.entries]
        return [] if None in values else values

    def spread(self, score: str) -> Spread:
        values = self.values(score)
        return Spread(fmean(values) if values else None, stdev(values) if len(values) > 1 else None)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def data_used(entry: Entry) -> Iterator[DataUsed]:
    yield entry.tested_on
    yield from entry.provenance.trained_on
    if entry.provenance.target:
        yield entry.provenance.target


class _DataNames:
    """Names a split with all that a reader must know of it, and with its fingerprint where names would clash."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._builds = defaultdict(set)
        for entry in entries:
            for data in data_used(entry):
                self._builds[data.name, data.split, data.origin, data.partial].add(data.fingerprint)

    def name(self, data: DataUsed, usual_split: str) -> str:
        tags = [
            data.split != usual_split and data.split,
            data.origin != "real" and ORIGIN_WORDS[data.origin],
            data.partial and "partial",
            len(self._builds[data.name, data.split, data.origin, data.partial]) > 1 and data.fingerprint[:8],
        ]
        return f"{data.name} ({', '.join(tag for tag in tags if tag)})" if any(tags) else data.name

    def training(self, entry: Entry) -> str:
        names = sorted(self.name(data, "train") for data in entry.provenance.trained_on)
        return " + ".join(names + ([entry.extra_data] if entry.extra_data else []))


def _family(entry: Entry) -> Hashable:
    """Equal for rows that a table may compare. A run on other data lengthens no row's name."""
    return entry.tested_on.origin, frozenset(data.name.partition(":")[0] for data in entry.provenance.trained_on)


def fold(entries: Sequence[Entry]) -> list[Row]:
    """Rows in the order of their test set, training data, budget and name."""
    names = _DataNames(entries)
    variants = {_family(same[0]): name_variants(same) for same in grouped(entries, _family)}
    in_order = sorted(entries, key=lambda entry: (entry.provenance.draw, entry.provenance.seed or 0, entry.name))
    rows = []
    for runs in grouped(in_order, lambda entry: entry.row_key):
        first, target = runs[0], runs[0].provenance.target
        tested_on = names.name(first.tested_on, "test")
        target_name = names.name(target, "train") if target else None
        variant = variants[_family(first)][first.setup_key]
        rows.append(Row(tuple(runs), tested_on, names.training(first), target_name, variant))
    return sorted(rows, key=lambda row: (row.tested_on, row.training, -row.budget, row.label, row.first.row_key))


def merit(row: Row) -> float:
    """Mean AP50, rounded so that the last digit of a float breaks no tie. A row with none comes last."""
    return -1 if row.ap50.mean is None else round(row.ap50.mean, 9)


def origin_tag(row: Row) -> str:
    origin = row.first.tested_on.origin
    return "" if origin == "real" else f" ({ORIGIN_WORDS[origin]})"


def by_origin(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """The rows tested on real, simulated and drawn data, in that order."""
    for origin, word in ORIGIN_WORDS.items():
        if chosen := [row for row in rows if row.first.tested_on.origin == origin]:
            yield word, chosen


def contests(rows: Iterable[Row]) -> list[list[Row]]:
    """The groups within which rows are ranked, each with its best row first."""
    return [sorted(rivals, key=merit, reverse=True) for rivals in grouped(rows, lambda row: row.first.contest_key)]


def _is_oracle(row: Row) -> bool:
    """It saw all the target's boxes, so it is the ceiling and no rival."""
    saw_all = "target boxes" in row.first.provenance.supervision and row.budget == 100
    return bool(row.target) and (saw_all or row.method == ORACLE)


def rank(row: Row, contest: Sequence[Row]) -> int | None:
    rivals = [each for each in contest if each.ap50.mean is not None and not _is_oracle(each)]
    return 1 + sum(merit(rival) > merit(row) for rival in rivals) if any(rival is row for rival in rivals) else None
