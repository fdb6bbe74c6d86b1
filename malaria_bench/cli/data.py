"""Commands that make, show and share datasets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from malaria_bench.cli.options import AsJson, Corrections, Root

commands = typer.Typer()

Dataset = Annotated[
    str, typer.Argument(help="A built dataset's name, folder or Hub id, with :CONFIG if it has several.")
]
Format = Literal["coco", "voc", "yolo"]


def _show(result: Any, as_json: bool) -> None:
    print(json.dumps(asdict(result)) if as_json else result)


@commands.command()
def build(
    name: Annotated[str, typer.Argument(help="A known dataset, a builder's TOML file, or a new name with --format.")],
    raw: Annotated[list[Path] | None, typer.Option(help="The download: a folder or a zip file. May repeat.")] = None,
    root: Root = None,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, help="The format of your own data.")] = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch the source's files into --raw first.")] = False,
    allow_partial: Annotated[bool, typer.Option("--allow-partial", help="Build an incomplete download.")] = False,
    classes: Annotated[
        list[str] | None, typer.Option(help="The classes to keep, each NAME or OLD=NEW: PF=parasite,PV=parasite,wbc.")
    ] = None,
    white_cells: Annotated[list[str] | None, typer.Option(help="Classes other than wbc that are white cells.")] = None,
    patient: Annotated[
        str | None,
        typer.Option(help="A regular expression that finds the patient in a photo's name, or `folder` for its folder."),
    ] = None,
    resplit: Annotated[
        bool, typer.Option("--resplit", help="Ignore the source's split, and split by patient.")
    ] = False,
    boxes_on: Annotated[
        Literal["stored", "upright"] | None,
        typer.Option(help="Which way up the boxes were drawn, on photos with an EXIF orientation. Default: found out."),
    ] = None,
    object_size: Annotated[float | None, typer.Option(help="A parasite's nominal side, in pixels.")] = None,
    version: Annotated[
        str | None, typer.Option(help="The dataset's version. Default: its builder's, or 1.0.0.")
    ] = None,
    reader: Annotated[Path | None, typer.Option(help="Your own Python file that reads the download.")] = None,
    save_as: Annotated[str | None, typer.Option(help="Another name for the built dataset.")] = None,
    transfer: Annotated[
        bool, typer.Option("--transfer", help="Build m5-transferred, with every view's boxes moved from HCM 1000x.")
    ] = False,
    corrections: Corrections = None,
) -> None:
    """Turn a download, or your own COCO, VOC or YOLO data, into a dataset."""
    from malaria_bench.building.build import build

    built = build(
        name,
        raw or (),
        root=root,
        format=format,
        download=download,
        allow_partial=allow_partial,
        classes=classes or (),
        white_cells=white_cells or (),
        patient=patient,
        resplit=resplit,
        boxes_on=boxes_on,
        object_size=object_size,
        version=version,
        reader=reader,
        save_as=save_as,
        transfer=transfer,
        corrections=corrections,
    )
    print(built.summary)


@commands.command("list")
def list_command(root: Root = None, as_json: AsJson = False) -> None:
    """Show the datasets, recipes and studies, and what is built."""
    from malaria_bench.data.listing import list_everything

    _show(list_everything(root), as_json)


@commands.command()
def inspect(
    dataset: Dataset,
    sheet: Annotated[
        Path | None, typer.Option("--sheet", "--out", help="The contact sheet's file. Default: <dataset>-sheet.png.")
    ] = None,
    root: Root = None,
    as_json: AsJson = False,
) -> None:
    """Count fields and boxes, check the splits for leaks, and draw a contact sheet."""
    from malaria_bench.data.inspection import inspect

    _show(inspect(dataset, sheet=sheet or f"{Path(dataset).name.replace(':', '-')}-sheet.png", root=root), as_json)


@commands.command()
def export(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    format: Annotated[Format, typer.Option(case_sensitive=False)] = "coco",
    budget: Annotated[int, typer.Option(help="The percentage of annotated training fields to keep.")] = 100,
    draw: Annotated[int, typer.Option(help="Which of the budget's three draws: 0, 1 or 2.")] = 0,
    unannotated: Annotated[
        bool,
        typer.Option(
            "--unannotated", help="Keep unboxed fields outside the test split too. Other tools take them for negatives."
        ),
    ] = False,
    root: Root = None,
) -> None:
    """Write a dataset as COCO, VOC or YOLO, for other tools."""
    from malaria_bench.data.export import export

    print(export(dataset, out, format=format, budget=budget, draw=draw, unannotated=unannotated, root=root))


@commands.command()
def push(
    source: Annotated[str, typer.Argument(help="A built dataset, or a finished run's folder.")],
    repo: Annotated[str, typer.Option(help="The Hub repository, as OWNER/NAME.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it. Check the licence first.")] = False,
    root: Root = None,
) -> None:
    """Upload a dataset or a run to the Hugging Face Hub, privately."""
    from malaria_bench.sharing import push

    print(push(source, repo, public=public, root=root))
