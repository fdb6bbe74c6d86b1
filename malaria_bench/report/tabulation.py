"""Lays rows out as the leaderboard's tables."""

from collections.abc import Iterator, Mapping, Sequence

from malaria_bench.report.standings import ORIGIN_WORDS, Row, by_origin, contests, grouped, origin_tag, rank
from malaria_bench.report.tables import Cell, Line, Table, interval_cell, mean_cell, number_cell, text_cell
from malaria_bench.report.tracks import (
    TRACKS,
    Study,
    View,
    across_views,
    floor_to_ceiling,
    gap_closed,
    grid,
    views_heading,
)
from malaria_bench.report.variants import hardware_words

_ORIGINS = {
    "real": ("Real blood films", ""),
    "simulated": ("Simulated data", "Real photos through a simulated microscope: no evidence about a real one."),
    "drawn": ("Drawn data", "Drawn films show that code runs, not that a method works."),
}
_CELLS = "AP50 as mean (sd) over draws and seeds."
_GAP = "The gap runs from source-only to oracle, with the same detector, preset and time."
_REGISTERED = (
    "† Trains on boxes moved by registration. That favours it wherever the test boxes were moved too, as M5's "
    "low-cost views' and all simulated views' were."
)


def _setup(row: Row) -> Line:
    return {
        "Method": text_cell(row.label),
        "Detector": text_cell(row.detector),
        "Supervision": text_cell(row.supervision),
        "Time limit": number_cell(row.time_limit, "{:g}\N{NO-BREAK SPACE}s"),
    }


def _pairing(row: Row) -> Line:
    answer = ("yes" if row.is_paired else "no") + " †" * row.is_registered
    return {"Pairing": text_cell(answer if row.target else None)}


def _noted(note: str, rows: Sequence[Row]) -> str:
    return f"{note} {_REGISTERED}".lstrip() if any(row.is_registered for row in rows) else note


def _budget(row: Row) -> Line:
    return {"Budget": number_cell(row.budget, "{}%")}


def _headline(row: Row) -> Line:
    return {
        "AP50": mean_cell(*row.ap50),
        "95% interval": interval_cell(row.spread("ap50_low").mean, row.spread("ap50_high").mean),
        "Runs": number_cell(len(row.entries)),
    }


def _ap50(row: Row | None) -> Cell:
    return mean_cell(*row.ap50) if row else mean_cell(None, None)


def _result(row: Row, contest: Sequence[Row]) -> Line:
    first = {"Tested on": text_cell(row.tested_on), "Method": text_cell(row.label)} | _headline(row)
    ranking = {"Rank": number_cell(rank(row, contest))} | _budget(row) | {"Trained on": text_cell(row.training)}
    rest = {"AP75": "ap75", "AP": "ap", "Count R²": "count_r2", "Sample AUC": "sample_auc"}
    figures = {column: mean_cell(*row.spread(score), decimals=2) for column, score in rest.items()}
    return first | ranking | _setup(row) | _pairing(row) | figures


def _label_efficiency(study: Study) -> tuple[str, list[list[Line]]]:
    tests = sorted({row.tested_on for row in study.rows})

    def line(same: Sequence[Row]) -> Line:
        by_test = {row.tested_on: row for row in same}
        figures = {f"AP50 on {test}": _ap50(by_test.get(test)) for test in tests}
        return _budget(same[0]) | _setup(same[0]) | figures | {"Runs": number_cell(min(len(r.entries) for r in same))}

    groups = [grouped(group, lambda row: (row.first.setup_key, row.supervision)) for group in study.groups]
    note = f"{_CELLS} The budget is the share of the annotated training fields whose boxes were used."
    return note, [[line(same) for same in group] for group in groups]


def _magnification(study: Study) -> tuple[str, list[list[Line]]]:
    tests = grid(study.rows).tested

    def lines(group: Sequence[Row]) -> Iterator[Line]:
        sources, _, cells = grid(group)
        for trained in sources:
            figures = {f"AP50 at {tested.name}": _ap50(cells.get((trained, tested))) for tested in tests}
            yield _setup(group[0]) | {"Trained at": text_cell(trained.name)} | figures

    return _CELLS, [list(lines(group)) for group in study.groups]


def _adaptation(study: Study) -> tuple[str, list[list[Line]]]:
    def line(row: Row, group: Sequence[Row]) -> Line:
        first = {"Method": text_cell(row.label), "Gap closed": number_cell(gap_closed(row, group), "{:z.0%}")}
        return first | _headline(row) | _pairing(row) | _setup(row)

    return _noted(f"{_CELLS} {_GAP}", study.rows), [[line(row, group) for row in group] for group in study.groups]


def _adaptation_overview(studies: Mapping[tuple[View, View], Study]) -> Table:
    """A line for each method and a column for each shift, as in M5's paper."""
    rows = sorted((row for study in studies.values() for row in study.rows), key=floor_to_ceiling)

    def line(same: Sequence[Row]) -> Line:
        cells = {"Method": text_cell(same[0].label), "Detector": text_cell(same[0].detector)} | _pairing(same[0])
        for (source, target), study in studies.items():
            row = next((row for row in study.rows if row in same), None)
            cells |= {f"{source.name} → {target.name}".replace(origin_tag(same[0]), ""): _ap50(row)}
        return cells | _setup(same[0])

    setups = grouped(rows, lambda row: (row.first.setup_key, row.supervision))
    groups = [[line(same) for same in group] for group in grouped(setups, lambda same: same[0].detector)]
    return Table("adaptation", *views_heading(rows[0]), _noted(_CELLS, rows), groups)


_LAYOUTS = {"label-efficiency": _label_efficiency, "magnification": _magnification, "adaptation": _adaptation}


def _test_set(row: Row) -> Line:
    data, scores = row.first.tested_on, row.first.scores
    return {
        "Test set": text_cell(row.tested_on),
        "Origin": text_cell(ORIGIN_WORDS[data.origin]),
        "Version": text_cell(data.version),
        "Fingerprint": text_cell(data.fingerprint[:16]),
        "Fields": number_cell(scores.fields),
        "Samples": number_cell(scores.samples),
    }


def measured_tables(rows: Sequence[Row]) -> Iterator[Table]:
    for origin, chosen in by_origin(rows):
        groups = [[_result(row, contest) for row in contest] for contest in contests(chosen)]
        title, note = _ORIGINS[origin]
        yield Table("results", origin, title, _noted(note, chosen), groups)
    for track, layout in _LAYOUTS.items():
        for study in TRACKS[track](rows):
            yield Table(study.track, study.key, study.title, *layout(study))
    yield from map(_adaptation_overview, across_views(TRACKS["adaptation"](rows)))
    if rows:
        lines = [_test_set(same[0]) for same in grouped(rows, lambda row: row.first.test_key)]
        yield Table("data", "test-sets", "Test sets", "", [lines])


def runs_table(rows: Sequence[Row]) -> Table:
    """One line for each entry, unfolded, for readers who do their own statistics."""
    lines = []
    scores = {"AP50": "ap50", "AP50 low": "ap50_low", "AP50 high": "ap50_high", "AP75": "ap75", "AP": "ap"}
    scores |= {"Count R²": "count_r2", "Count Pearson R²": "count_pearson_r2", "Count MAE": "count_mae"}
    scores |= {"Sample AUC": "sample_auc"}
    for row in rows:
        for entry in row.entries:
            run = entry.provenance
            data = {"Entry": entry.name, "Tested on": row.tested_on, "Trained on": row.trained_on, "Target": row.target}
            numbers = {"Draw": run.draw, "Seed": run.seed, "Seconds": run.train_seconds, "Threshold": entry.threshold}
            numbers |= {column: getattr(entry.scores, score) for column, score in scores.items()}
            hardware = run.hardware and hardware_words(run.hardware)
            record = {"Preset": run.preset, "Hardware": hardware, "Code": run.code_version, "URL": entry.url}
            line = {column: text_cell(text) for column, text in data.items()} | _budget(row) | _setup(row)
            line |= {column: number_cell(number) for column, number in numbers.items()}
            lines.append(line | {column: text_cell(text) for column, text in record.items()})
    return Table("data", "runs", "Runs", "", [lines])
