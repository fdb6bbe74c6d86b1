"""`submit`, `leaderboard` and `plot`."""

from pathlib import Path
from typing import Annotated

import typer

from malaria_bench.cli.options import Root
from malaria_bench.cli.scoring import ClassMap, IgnoreUnknown, Submission, Threshold, WhiteCells

commands = typer.Typer()

Split = Annotated[str | None, typer.Option(help="Default: the split that `predict` recorded, or test.")]


@commands.command()
def submit(
    submission: Submission,
    data: Annotated[str, typer.Option(help="The built dataset that they are for.")],
    method: Annotated[str | None, typer.Option(help="The method's name in the tables.")] = None,
    trained_on: Annotated[
        list[str] | None, typer.Option(help="A built dataset that it was trained on. Repeats.")
    ] = None,
    extra_data: Annotated[str | None, typer.Option(help="Any other training data, in a few words.")] = None,
    supervision: Annotated[
        list[str] | None,
        typer.Option(help="What it learnt from: boxes, diagnoses, unlabelled photos, target photos, pairing. Repeats."),
    ] = None,
    target: Annotated[str | None, typer.Option(help="The built dataset that it was adapted to.")] = None,
    detector: Annotated[str | None, typer.Option(help="The detector's name.")] = None,
    budget: Annotated[int | None, typer.Option(help="The label budget, in percent. Default: 100.")] = None,
    draw: Annotated[int | None, typer.Option(help="The budget's draw: 0, 1 or 2. Default: 0.")] = None,
    seed: Annotated[int | None, typer.Option(help="The run's seed.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting to record. Repeats.")
    ] = None,
    max_time: Annotated[float | None, typer.Option(help="The limit on training time, in seconds.")] = None,
    hardware: Annotated[str | None, typer.Option(help="What it was trained on, such as '1 x A100'.")] = None,
    code_version: Annotated[str | None, typer.Option(help="The version or commit of the method's code.")] = None,
    url: Annotated[str | None, typer.Option(help="The address of its paper or code.")] = None,
    threshold: Annotated[float | None, typer.Option(help="The count threshold, chosen on validation.")] = None,
    classes: ClassMap = None,
    ignore_unknown_images: IgnoreUnknown = False,
    split: Split = None,
    leaderboard: Annotated[Path, typer.Option(help="The leaderboard's folder.")] = Path("leaderboards"),
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a different entry for the same run.")] = False,
    keep_truth: Annotated[
        bool, typer.Option("--keep-truth", help="Store a drawn dataset's labels too, so that any clone can re-score.")
    ] = False,
    root: Root = None,
) -> None:
    """Score a submission and add it to a leaderboard.

    The output of `predict` needs only --data. Any other also needs --method, --trained-on and --supervision.
    """
    options = locals().copy()
    from malaria_bench.report.submit import submit

    print(submit(**options))


@commands.command()
def leaderboard(
    folder: Annotated[Path, typer.Argument(help="The leaderboard's folder.")] = Path("leaderboards"),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if anything is stale or edited.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Also exit 1 if an entry could not be re-scored.")] = False,
    root: Root = None,
) -> None:
    """Re-score the entries, and write the tables, the plots and the site."""
    from malaria_bench.report.leaderboard import leaderboard

    board = leaderboard(folder, root=root, check=check)
    print(board.findings() if check else f"{board.results()}\n\n{board.findings()}\nOpen {board.page}".lstrip())
    if board.problems or (strict and board.unchecked):
        raise typer.Exit(1)


@commands.command()
def plot(
    kind: Annotated[str, typer.Argument(help="iou, pr, counts, roc, budget, magnification, adaptation or overlay.")],
    submissions: Annotated[
        list[Path] | None, typer.Argument(help="Submissions or entry folders. Default: the leaderboard's entries.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .png, .svg or .pdf file. Default: KIND.png.")] = None,
    data: Annotated[str | None, typer.Option(help="The test data: a dataset, or a COCO file for submissions.")] = None,
    names: Annotated[list[str] | None, typer.Option("--name", help="A name for each submission, in order.")] = None,
    leaderboard: Annotated[
        Path | None, typer.Option(help="The leaderboard to take entries from, also beside submissions.")
    ] = None,
    methods: Annotated[list[str] | None, typer.Option("--method", help="Only this method's entries. Repeats.")] = None,
    budget: Annotated[int | None, typer.Option(help="Only entries with this budget.")] = None,
    images: Annotated[
        list[str] | None, typer.Option("--image", help="For overlay: a field's id, file name or stem. Repeats.")
    ] = None,
    threshold: Threshold = None,
    classes: ClassMap = None,
    white_cells: WhiteCells = None,
    ignore_unknown_images: IgnoreUnknown = False,
    split: Split = None,
    root: Root = None,
) -> None:
    """Draw a figure of leaderboard entries, or of submissions side by side."""
    out = out or Path(f"{kind}.png")
    options = locals().copy()
    from malaria_bench.report.plot import plot

    plot(**options)
    print(out)
