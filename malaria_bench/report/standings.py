"""Folds draws and seeds into rows, names them, and ranks those that may be compared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from malaria_bench.core.detections import DataUsed
from malaria_bench.report.entries import TIME_LIMIT, Entry, digest

T = TypeVar("T")
SOURCE_ONLY, ORACLE = "source-only", "oracle"
ORIGIN_WORDS = {"real": "real", "simulated": "simulated", "synthetic": "drawn"}
_DEFAULT_PRESET = "fast"
_MOST_SETTINGS_NAMED = 3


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
    def budget(self) -> int:
        return self.first.provenance.budget

    @property
    def time_limit(self) -> float | None:
        limit = self.first.provenance.settings.get(TIME_LIMIT)
        return limit if isinstance(limit, int | float) else None

    @property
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


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in sorted(settings.items()):
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: str(value)}
    return flat


def _variants(entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    """Each setup's key, with the settings in which it differs from its peers."""
    setups = {entry.setup_key: entry.provenance for entry in entries}
    for peers in grouped(setups.items(), lambda pair: (pair[1].method, pair[1].detector, pair[1].preset)):
        flat = {key: _flattened(run.settings) for key, run in peers}
        machines = {run.hardware for _, run in peers if run.settings.get(TIME_LIMIT)}
        for key, run in peers:
            own = [
                f"{name}={value}"
                for name, value in flat[key].items()
                if name != TIME_LIMIT and any(other.get(name) != value for other in flat.values())
            ]
            if len(own) > _MOST_SETTINGS_NAMED:
                own = [f"settings {digest(own)[:6]}"]
            if run.preset not in (None, _DEFAULT_PRESET):
                own.insert(0, f"{run.preset} preset")
            if len(machines) > 1 and run.hardware and run.settings.get(TIME_LIMIT):
                own.append(run.hardware)
            yield key, ", ".join(own)


def fold(entries: Sequence[Entry]) -> list[Row]:
    """Rows in the order of their test set, training data, budget and name."""
    names = _DataNames(entries)
    # Each origin has its own table, so a quick run on drawn data lengthens no real row's name.
    origins = grouped(entries, lambda entry: entry.tested_on.origin)
    variants = {same[0].tested_on.origin: dict(_variants(same)) for same in origins}
    in_order = sorted(entries, key=lambda entry: (entry.provenance.draw, entry.provenance.seed or 0, entry.name))
    rows = []
    for runs in grouped(in_order, lambda entry: entry.row_key):
        first, target = runs[0], runs[0].provenance.target
        tested_on = names.name(first.tested_on, "test")
        target_name = names.name(target, "train") if target else None
        variant = variants[first.tested_on.origin][first.setup_key]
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


def rank(row: Row, contest: Sequence[Row]) -> int | None:
    """An oracle saw the target's boxes, so it is the ceiling and no rival."""
    rivals = [each for each in contest if each.ap50.mean is not None and not (each.target and each.method == ORACLE)]
    return 1 + sum(merit(rival) > merit(row) for rival in rivals) if any(rival is row for rival in rivals) else None
