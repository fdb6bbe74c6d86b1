"""`study`: run a grid, enter its results, and make its tables and figures."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.core.arguments import with_plain_numbers
from malaria_bench.core.catalog import find_toml
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.progress import note, track
from malaria_bench.core.ranks import launched
from malaria_bench.formats.escaping import for_file_name, plain
from malaria_bench.report.entries import DEFAULT_LEADERBOARD, one_writer, read_entry
from malaria_bench.report.leaderboard import leaderboard as render
from malaria_bench.report.standings import fold
from malaria_bench.report.tabulation import measured_tables
from malaria_bench.training.plugins import plugged_in
from malaria_bench.training.studies.choices import Choices, Only, StandIns
from malaria_bench.training.studies.grid import Figure, points, read_study
from malaria_bench.training.studies.local import run_locally
from malaria_bench.training.studies.outcome import Outcome
from malaria_bench.training.studies.plan import Planned, Planner, distinct_tasks, missing_datasets
from malaria_bench.training.studies.slurm.resources import Resources, Sbatch, check_folder, resources
from malaria_bench.training.studies.slurm.sending import send
from malaria_bench.training.studies.slurm.watching import watch
from malaria_bench.training.studies.slurm.work import work_for
from malaria_bench.training.studies.task import Task, Workplace


@with_plain_numbers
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
    slurm: bool = False,
    partition: str | None = None,
    job_time: str | int | None = None,
    gpus: int | None = None,
    cpus: int | None = None,
    memory: str | None = None,
    sbatch: Sbatch | None = None,
    wait: bool = True,
    dry_run: bool = False,
    replace: bool = False,
    plugins: PathLike | Sequence[PathLike] = (),
    root: PathLike | None = None,
) -> Outcome:
    """Do what is left of a study. A run that fails is listed in the outcome's `failures`, and stops no other."""
    if launched().size > 1:
        raise InputError("study", "does not run under torchrun", "Start it alone, with --jobs or --slurm.")
    if jobs < 0:
        raise InputError(f"--jobs {jobs}", "is negative", "Give the number of runs to train at once.")
    if split not in ("test", "validation"):
        raise InputError(f"--split {split}", "is not a split that a study scores", "Give test or validation.")
    cluster = _cluster(
        slurm,
        wait,
        jobs,
        out,
        partition=partition,
        job_time=job_time,
        gpus=gpus,
        cpus=cpus,
        memory=memory,
        sbatch=sbatch,
    )
    path = find_toml("baselines/studies", study)
    file = read_study(path)
    asked = [msgspec.structs.replace(point, preset=preset or point.preset) for point in points(path, file)]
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
        stages = [work.stage for work in work_for(tasks if cluster else []) if work.stage and not work.is_done()]
        return Outcome({task.run.folder: task.state() for task in tasks}, missing, stages=stages)
    if missing:
        fix = "Pass the --root that holds them, stand others in with --use, or build them:"
        fix += "".join(f"\n  {name}: {how}" for name, how in missing.items())
        raise InputError(study, f"needs datasets that are not built ({', '.join(missing)})", fix)

    outcome = dataclasses.replace(_run(tasks, place, jobs, cluster, wait), entries=_entries(planned))
    if not outcome.entries:
        return outcome
    page, folder = render(leaderboard, root=root).page, Path(out, "figures", for_file_name(path.stem))
    with one_writer(Path(leaderboard)):  # another study may be replacing an entry
        drawn = [_draw(figure, _entries(planned, chosen), folder, root) for figure, chosen in figures]
        tables = list(measured_tables(fold([read_entry(entry) for entry in outcome.entries])))
    return dataclasses.replace(outcome, figures=list(filter(None, drawn)), page=page, laid_out=tables)


def _cluster(slurm: bool, wait: bool, jobs: int, out: PathLike, **asks: Any) -> Resources | None:
    given = {name: value for name, value in asks.items() if value is not None}
    if not slurm:
        for name in [*given, *["no-wait"] * (not wait)]:
            raise InputError(f"--{name.replace('_', '-')}", "is for a cluster", "Add --slurm, or leave it out.")
        return None
    if jobs != 1:
        raise InputError(f"--jobs {jobs}", "is for this machine, and Slurm decides what runs at once", "Leave it out.")
    check_folder(Path(out).resolve())
    return resources(**given)


def _run(tasks: Sequence[Task], place: Workplace, jobs: int, cluster: Resources | None, wait: bool) -> Outcome:
    left = [task for task in tasks if task.state() != "done"]
    note(f"{len(tasks) - len(left)} of {len(tasks)} runs are done already.")
    sent = send(work_for(left), cluster, place.slurm) if cluster and left else []
    for folder in (place.out, place.leaderboard):
        Path(folder).mkdir(parents=True, exist_ok=True)
    ids = {job.work.name: job.job_id for job in sent}
    if not cluster:
        failures = _follow(run_locally(left, jobs), len(left), len(tasks), bar=jobs > 1)  # a lone run shows its own
    elif wait and sent:
        note("Waiting. The jobs go on if you stop this command, and the same command finds them again.")
        failures = _follow(watch(sent), sum(task.name in ids for task in left), len(tasks), bar=True)
    else:
        failures = {}
    states = {task.run.folder: "queued" if task.name in ids and not wait else task.state() for task in tasks}
    return Outcome(states, failures=failures, jobs=ids)


def _follow(ended: Iterator[tuple[Task, str | None]], left: int, total: int, bar: bool) -> dict[str, str]:
    failures = {}
    for count, (task, failure) in enumerate(track(ended, "Runs", left) if bar and left else ended, total - left + 1):
        ending = f"failed: {failure}" if failure else "is done."
        note(plain(f"[{count}/{total}] {task.name} {ending}"))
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
