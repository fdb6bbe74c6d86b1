"""`eval` and `compare`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from malaria_bench.cli.options import AsJson, Root, Split
from malaria_bench.core.progress import note

commands = typer.Typer()

Submission = Annotated[
    Path, typer.Argument(help="COCO results JSON, JSON Lines, Parquet or CSV (gzipped or not), or a YOLO folder.")
]
Data = Annotated[str, typer.Option(help="A built dataset's name or folder, or a COCO truth file.")]
Threshold = Annotated[
    float | None,
    typer.Option(help="The least score that is counted. Default: the one stored beside the submission, or 0.5."),
]
ClassMap = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OLD=NEW", help="Map classes of the submission to those of the data, or to background to drop them."
    ),
]
WhiteCells = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="A class that is a white cell, as `wbc` is. May repeat.")
]
IgnoreUnknown = Annotated[
    bool, typer.Option("--ignore-unknown-images", help="Drop and count rows whose image is not in the split.")
]
Radius = Annotated[
    float | None,
    typer.Option(help="For matching by centre distance, in pixels. Default: half the side of each true box."),
]


def _show(result: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], str]) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else as_text(result))
    for warning in result["warnings"]:
        note(f"warning: {warning}")


@commands.command("eval")
def evaluate_command(
    submission: Submission,
    data: Data,
    split: Split = "test",
    root: Root = None,
    threshold: Threshold = None,
    classes: ClassMap = None,
    white_cells: WhiteCells = None,
    ignore_unknown_images: IgnoreUnknown = False,
    radius: Radius = None,
    as_json: AsJson = False,
) -> None:
    """Score a submission: AP, counts, errors and clinical measures, with 95% intervals."""
    from malaria_bench.scoring.evaluate import evaluate
    from malaria_bench.scoring.text import report_text

    report = evaluate(
        submission,
        data,
        split=split,
        root=root,
        threshold=threshold,
        classes=classes,
        white_cells=white_cells or (),
        ignore_unknown_images=ignore_unknown_images,
        radius=radius,
    )
    _show(report, as_json, report_text)


@commands.command("compare")
def compare_command(
    a: Submission,
    b: Submission,
    data: Data,
    split: Split = "test",
    root: Root = None,
    threshold: Threshold = None,
    classes: ClassMap = None,
    white_cells: WhiteCells = None,
    ignore_unknown_images: IgnoreUnknown = False,
    as_json: AsJson = False,
) -> None:
    """The difference A - B in each figure, with its paired 95% interval."""
    from malaria_bench.report.compare import compare
    from malaria_bench.scoring.text import comparison_text

    comparison = compare(
        a,
        b,
        data,
        split=split,
        root=root,
        threshold=threshold,
        classes=classes,
        white_cells=white_cells or (),
        ignore_unknown_images=ignore_unknown_images,
    )
    _show(comparison, as_json, comparison_text)
