"""`study`: run a grid, enter its results, and make its tables and figures."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from malaria_bench.core.catalog import find_toml
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.progress import note, track
from malaria_bench.formats.escaping import for_file_name, plain
from malaria_bench.report.entries import DEFAULT_LEADERBOARD, read_entry
from malaria_bench.report.leaderboard import leaderboard as render
from malaria_bench.report.standings import fold
from malaria_bench.report.tabulation import measured_tables
from malaria_bench.training.plugins import plugged_in
from malaria_bench.training.studies.choices import Choices, Only, StandIns
from malaria_bench.training.studies.grid import Figure, points, read_study
from malaria_bench.training.studies.local import run_locally
from malaria_bench.training.studies.outcome import Outcome
from malaria_bench.training.studies.plan import Planned, Planner, distinct_tasks, missing_datasets
from malaria_bench.training.studies.task import Task, Workplace


def study(
    study: PathLike,
    *,
    out: PathLike = "studies",
    leaderboard: PathLike = DEFAULT_LEADERBOARD,
    preset: str | None = None,
    max_time: float | None = None,
    settings: Mapping[str, Any] | None = None,
    only: Choices | None = None,
    use: Choices | None = None,
    split: str = "test",
    jobs: int = 1,
    dry_run: bool = False,
    replace: bool = False,
    plugins: PathLike | Sequence[PathLike] = (),
    root: PathLike | None = None,
) -> Outcome:
    """Do what is left of a study. A run that fails is listed in the outcome's `failures`, and stops no other."""
    if jobs < 0:
        raise InputError(f"--jobs {jobs}", "is negative", "Give the number of runs to train at once.")
    if split not in ("test", "validation"):
        raise InputError(f"--split {split}", "is not a split that a study scores", "Give test or validation.")
    path = find_toml("baselines/studies", study)
    file = read_study(path)
    asked = [dataclasses.replace(point, preset=preset or point.preset) for point in points(path, file)]
    place = Workplace(
        out=os.fspath(out),
        leaderboard=os.fspath(leaderboard),
        root=os.fspath(root) if root else None,
        plugins=tuple(os.fspath(file) for file in one_or_many(plugins)),
        replace=replace,
    )
    overrides = {**(settings or {}), **({} if max_time is None else {"max_time": max_time})}
    with plugged_in(plugins):
        planner, stand_in = Planner(path, asked, overrides, split, place), StandIns(use, asked)
        tasks = distinct_tasks(planner.plan(Only(only, "--only", planner.setting_names), stand_in))
        planned = planner.whole(stand_in)  # the tables and figures also show the parts that were run earlier
    figures = [(figure, Only(figure.only, str(path), planner.setting_names)) for figure in file.figure]
    if not tasks:
        raise InputError("--only", "matches no run of this study", "See its runs with --dry-run alone.")
    missing = missing_datasets(tasks)
    if dry_run:
        return Outcome({task.run.folder: task.state() for task in tasks}, missing)
    if missing:
        fix = "Pass the --root that holds them, stand others in with --use, or build them:"
        fix += "".join(f"\n  {name}: {how}" for name, how in missing.items())
        raise InputError(study, f"needs datasets that are not built ({', '.join(missing)})", fix)

    for folder in (out, leaderboard):
        Path(folder).mkdir(parents=True, exist_ok=True)
    failures = _run(tasks, jobs)
    outcome = Outcome({task.run.folder: task.state() for task in tasks}, failures=failures, entries=_entries(planned))
    if not outcome.entries:
        return outcome
    with place.leaderboard_lock():
        page = render(leaderboard, root=root).page
        folder = Path(out, "figures", for_file_name(path.stem))
        drawn = [_draw(figure, _entries(planned, chosen), folder, root) for figure, chosen in figures]
    tables = list(measured_tables(fold([read_entry(entry) for entry in outcome.entries])))
    return dataclasses.replace(outcome, figures=list(filter(None, drawn)), page=page, laid_out=tables)


def _run(tasks: Sequence[Task], jobs: int) -> dict[str, str]:
    left, failures = [task for task in tasks if task.state() != "done"], {}
    note(f"{len(tasks) - len(left)} of {len(tasks)} runs are done already.")
    ended = run_locally(left, jobs)
    # A lone run shows its own progress.
    shown = track(ended, "Runs", len(left)) if jobs > 1 and left else ended
    for count, (task, failure) in enumerate(shown, len(tasks) - len(left) + 1):
        ending = f"failed: {failure}" if failure else "is done."
        note(plain(f"[{count}/{len(tasks)}] {task.name} {ending}"))
        if failure:
            failures[task.name] = failure
    return failures


def _entries(planned: Sequence[Planned], only: Only | None = None) -> list[Path]:
    found = []
    for each in planned:
        if not only or (only.allows_point(each.point) and only.allows_settings(each.settings)):
            for name, test in zip(each.point.tests, each.task.tests, strict=True):
                with suppress(InputError):  # a damaged run has failed, and said so
                    found.append(each.task.entry(test) if not only or only.allows("test", name) else None)
    return list(dict.fromkeys(filter(None, found)))


def _draw(figure: Figure, entries: Sequence[Path], folder: Path, root: PathLike | None) -> Path | None:
    """Part of a study, or other data, may not give every figure. That is no failure."""
    from malaria_bench.report.plot import plot

    if not entries:
        return None
    try:
        plot(figure.kind, entries, out=folder / figure.file_name, root=root)
    except InputError as error:
        note(plain(f"{figure.file_name} is not drawn: {error.where} {error.cause}."))
        return None
    return folder / figure.file_name
