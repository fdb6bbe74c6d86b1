"""`study`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from malaria_bench.cli.options import Plugins, Root

commands = typer.Typer()


@commands.command()
def study(
    study: Annotated[str, Argument(help="A study's name, as `list` shows it, or your own TOML file.")],
    out: Annotated[Path, Option(help="The folder for runs and figures. Studies can share it.")] = Path("studies"),
    leaderboard: Annotated[Path, Option(help="The leaderboard that takes the results.")] = Path("leaderboards"),
    preset: Annotated[str | None, Option(help="fast or paper. Default: the study's own, or fast.")] = None,
    max_time: Annotated[float | None, Option(help="Seconds to train each run for.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting where a recipe has it. Repeats.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B",
            help="Run part of the grid, by recipe, data, target, test, budget, draw, seed or a setting. Repeats.",
        ),
    ] = None,
    use: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Stand one built dataset in for another. Repeats.")
    ] = None,
    split: Annotated[str, Option(help="The split to score: test, or validation while you tune.")] = "test",
    jobs: Annotated[int, Option(help="Runs at once, each in a process of its own. 0 runs them in this one.")] = 1,
    slurm: Annotated[bool, Option("--slurm", help="Send each run and shared stage to Slurm as a job.")] = False,
    partition: Annotated[str | None, Option(help="Slurm's partition.")] = None,
    job_time: Annotated[
        str | None, Option(help="Each job's limit, at which it is requeued and resumes. Default: 4:00:00.")
    ] = None,
    gpus: Annotated[int | None, Option(help="GPUs for each job: 1, the default, or 0.")] = None,
    cpus: Annotated[int | None, Option(help="Cores for each job. Default: 8.")] = None,
    memory: Annotated[str | None, Option(help="Memory for each job. Default: 32G.")] = None,
    sbatch: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Another option of sbatch, such as qos=high. Repeats.")
    ] = None,
    wait: Annotated[bool, Option(help="Wait for Slurm's jobs, and then make the tables.")] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs and the missing datasets, and stop.")] = False,
    replace: Annotated[bool, Option("--replace", help="Overwrite other entries for the same runs.")] = False,
    plugins: Plugins = None,
    root: Root = None,
) -> None:
    """Run a grid, submit its results, and make its tables and figures.

    The same command again skips what is finished and resumes the rest. It exits 1 if a run failed.
    """
    options = locals().copy()
    from malaria_bench.core.assignments import parse_assignments
    from malaria_bench.training.studies.study import study as run

    options["settings"] = parse_assignments(settings or [])
    outcome = run(**options)
    print(outcome.plan() if dry_run else outcome.results())
    if outcome.failures:
        raise typer.Exit(1)
