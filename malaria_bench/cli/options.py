"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Root = Annotated[
    Path | None,
    typer.Option(help="The folder that holds malaria_bench/<dataset>. Default: $MALARIA_BENCH_ROOT, or this folder."),
]
Split = Annotated[str, typer.Option(help="train, validation or test.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Corrections = Annotated[
    Path | None, typer.Option(help="Decisions saved from the transfer's review page. Default: those last given.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", help="Run this Python file, which holds a detector or a method. May repeat."),
]
