"""The three tracks: which rows each one takes, grouped for its table and its plot alike."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from malaria_bench.core.detections import DataUsed
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.entries import digest
from malaria_bench.report.standings import ORACLE, SOURCE_ONLY, Row, contests, grouped, merit, origin_tag

Track = Literal["label-efficiency", "magnification", "adaptation"]
_VIEW = re.compile(r"(?P<dataset>[^:]+):(?P<microscope>.*?)(?P<power>\d{1,6})x")


@dataclass(frozen=True)
class Study:
    """One table and one plot of a track."""

    track: Track
    key: str
    title: str
    groups: list[list[Row]]

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group]


def _key(name: str, identity: object) -> str:
    return f"{for_file_name(name)}-{digest(identity)[:6]}"


def _share(row: Row) -> str:
    return "" if row.budget == 100 else f", with {row.budget}% of the boxes"


def label_efficiency(rows: Sequence[Row]) -> Iterator[Study]:
    """A study for each training set on which some run had a budget, with a group for each budget."""
    for study in grouped((row for row in rows if not row.target), lambda row: row.first.training_key):
        if any(row.budget < 100 for row in study):
            study.sort(key=lambda row: (row.budget, row.detector or "", row.label))
            key = _key(study[0].trained_on, study[0].first.training_key)
            groups = grouped(study, lambda row: row.budget)
            yield Study("label-efficiency", key, f"Trained on {study[0].trained_on}", groups)


class View(NamedTuple):
    """A config such as `m5:hcm-400x`. Views sort by microscope, then from the highest power down."""

    microscope: str
    negative_power: int
    name: str
    dataset: str


def _view(data: DataUsed, label: str) -> View | None:
    found = _VIEW.fullmatch(data.name)
    return found and View(found["microscope"], -int(found["power"]), label.partition(":")[2], found["dataset"])


def views(row: Row) -> tuple[View, View] | None:
    """Where a row was trained and tested, if those are views of one dataset."""
    sources = row.first.provenance.trained_on
    if len(sources) != 1 or row.target or row.first.extra_data:
        return None
    trained, tested = _view(sources[0], row.trained_on), _view(row.first.tested_on, row.tested_on)
    return (trained, tested) if trained and tested and trained.dataset == tested.dataset else None


class Grid(NamedTuple):
    trained: list[View]
    tested: list[View]
    cells: dict[tuple[View, View], Row]


def grid(rows: Sequence[Row]) -> Grid:
    cells = {place: row for row in rows if (place := views(row))}
    return Grid(sorted({trained for trained, _ in cells}), sorted({tested for _, tested in cells}), cells)


def magnification(rows: Sequence[Row]) -> Iterator[Study]:
    """A study for each dataset and budget in which some run crosses views, with a group for each method."""
    placed = [(place, row) for row in rows if (place := views(row))]
    placed.sort(key=lambda pair: (pair[1].label, pair[1].detector or ""))
    for study in grouped(placed, lambda pair: (pair[0][0].dataset, origin_tag(pair[1]), pair[1].budget)):
        if any(trained.name != tested.name for (trained, tested), _ in study):
            groups = grouped((row for _, row in study), lambda row: (row.first.setup_key, row.supervision))
            yield Study("magnification", *views_heading(groups[0][0]), groups)


def floor_to_ceiling(row: Row) -> tuple[str, bool, bool, float]:
    return row.detector or "", row.method != SOURCE_ONLY, row.method == ORACLE, merit(row)


def adaptation(rows: Sequence[Row]) -> Iterator[Study]:
    """A study for each source, target, test set and budget, with a group for each detector."""
    for contest in contests(row for row in rows if row.target):
        contest.sort(key=floor_to_ceiling)
        first = contest[0]
        elsewhere = "" if first.tested_on == first.target else f", tested on {first.tested_on}"
        key = _key(first.tested_on, first.first.contest_key)
        groups = grouped(contest, lambda row: row.detector)
        yield Study("adaptation", key, f"{first.training}{elsewhere}{_share(first)}", groups)


def across_views(studies: Iterable[Study]) -> Iterator[dict[tuple[View, View], Study]]:
    """The adaptation studies of each dataset and budget that has several, by source and target. Equal powers first."""
    placed = []
    for study in studies:
        row = study.rows[0]
        sources = row.first.provenance.trained_on
        if len(sources) == 1 and row.tested_on == row.target and not row.first.extra_data:
            source, target = _view(sources[0], row.trained_on), _view(row.first.tested_on, row.tested_on)
            if source and target and source.dataset == target.dataset:
                crosses = source.negative_power != target.negative_power
                placed.append(((source.dataset, origin_tag(row), row.budget), crosses, (source, target), study))
    for same in grouped(sorted(placed, key=lambda each: each[:3]), lambda each: each[0]):
        if len(same) > 1:
            yield {place: study for *_, place, study in same}


def views_heading(first: Row) -> tuple[str, str]:
    """The key and title of a table over the views of this row's dataset."""
    dataset = first.first.tested_on.name.partition(":")[0]
    key = _key(dataset, [dataset, origin_tag(first), first.budget])
    return key, f"Views of {dataset}{origin_tag(first)}{_share(first)}"


TRACKS = {"label-efficiency": label_efficiency, "magnification": magnification, "adaptation": adaptation}


def gap_closed(row: Row, group: Sequence[Row]) -> float | None:
    """The share of the way from source-only to the oracle, both given this row's preset and time."""

    def best(method: str) -> float | None:
        equals = [each for each in group if each.method == method and _effort(each) == _effort(row)]
        return max(equals, key=lambda each: (_likeness(each, row), merit(each))).ap50.mean if equals else None

    floor, ceiling, own = best(SOURCE_ONLY), best(ORACLE), row.ap50.mean
    if floor is None or ceiling is None or own is None or ceiling <= floor:
        return None
    return (own - floor) / (ceiling - floor)


def _effort(row: Row) -> tuple[object, ...]:
    run = row.first.provenance
    return run.preset, row.time_limit, row.time_limit and run.hardware


def _likeness(row: Row, other: Row) -> int:
    settings, others = row.first.provenance.settings, other.first.provenance.settings
    return sum(settings.get(key) == others.get(key) for key in ("steps", "epochs", "backbone", "detector_size"))
