"""Commands that make, show and share datasets."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from malaria_bench.cli.options import Root

commands = typer.Typer()

Dataset = Annotated[
    str, typer.Argument(help="A built dataset's name, folder or Hub id, with :CONFIG if it has several.")
]
Format = Literal["coco", "voc", "yolo"]


@commands.command()
def build(
    name: Annotated[str, typer.Argument(help="A known dataset, a builder's TOML file, or a new name with --format.")],
    raw: Annotated[list[Path], typer.Option(help="The download: a folder or a zip file. May repeat.")],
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
) -> None:
    """Turn a download, or your own COCO, VOC or YOLO data, into a dataset."""
    from malaria_bench.building.build import build

    print(
        build(
            name,
            raw,
            root=root,
            format=format,
            download=download,
            allow_partial=allow_partial,
            classes=classes or (),
            white_cells=white_cells or (),
            patient=patient,
            boxes_on=boxes_on,
            object_size=object_size,
            version=version,
            reader=reader,
            save_as=save_as,
        )
    )


@commands.command()
def push(
    dataset: Dataset,
    repo: Annotated[str, typer.Option(help="The Hub repository, as OWNER/NAME.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it. Check the licence first.")] = False,
    root: Root = None,
) -> None:
    """Upload a dataset to the Hugging Face Hub, privately, tagged with its version."""
    from malaria_bench.data.hub import push

    print(push(dataset, repo, public=public, root=root))
