"""`malaria-bench transfer ...`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from malaria_bench.cli.options import AsJson, Corrections, Root

commands = typer.Typer()
transfer = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(transfer, name="transfer", help="Move boxes from one view of a region to others.")

Method = Annotated[Literal["sift", "surf"], typer.Option(help="The keypoints that propose a map.")]
Overlay = Annotated[Path | None, typer.Option(help="A picture to check the result on, such as overlay.jpg.")]
Patch = Annotated[Path, typer.Argument(help="The high-magnification photo.")]


def _answer(result: Any, as_json: bool) -> None:
    """Print a result, and exit 1 if it is "no map"."""
    from malaria_bench.transfer.text import describe

    print(describe(result, as_json))
    raise typer.Exit(0 if result else 1)


@transfer.command()
def pair(
    source: Annotated[Path, typer.Argument(help="The labelled photo.")],
    target: Annotated[Path, typer.Argument(help="Another photo of the same region.")],
    boxes: Annotated[Path | None, typer.Option(help="The source's boxes: COCO .json, VOC .xml or YOLO .txt.")] = None,
    out: Annotated[Path | None, typer.Option(help="The target's boxes, in the format that the suffix names.")] = None,
    classes: Annotated[str, typer.Option(help="The class names in YOLO's order, between commas.")] = "",
    overlay: Overlay = None,
    method: Method = "sift",
    as_json: AsJson = False,
) -> None:
    """Register two photos and move the boxes. Exits 1, writing nothing, if there is no map."""
    from malaria_bench.transfer.pair import transfer_pair

    names = [name.strip() for name in classes.split(",") if name.strip()]
    _answer(transfer_pair(source, target, boxes=boxes, out=out, classes=names, overlay=overlay, method=method), as_json)


@transfer.command()
def tree(
    raw: Annotated[Path, typer.Argument(help="A folder or zip in M5's layout.")],
    out: Annotated[Path, typer.Option(help="The folder for the annotations, the report and the review page.")],
    format: Annotated[Literal["voc", "coco", "yolo"], typer.Option(help="Of the annotations written.")] = "voc",
    route: Annotated[
        Literal["best", "paper"], typer.Option(help="Through the pairs that match best, or the paper's chain.")
    ] = "best",
    method: Method = "sift",
    corrections: Corrections = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Regions at a time. Default: one a core, up to 16.")] = None,
) -> None:
    """Derive five views' boxes from HCM 1000x, for every region of a six-view tree."""
    from malaria_bench.transfer.summary import sentences
    from malaria_bench.transfer.tree import REVIEW_PAGE, transfer_tree

    report = transfer_tree(raw, out, format=format, plan=route, method=method, corrections=corrections, jobs=jobs)
    print(*sentences(report), f"Review: {out / REVIEW_PAGE}", sep="\n")


@transfer.command()
def simulate(
    dataset: Annotated[str, typer.Argument(help="A built dataset's name or folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the tree.")],
    severity: Annotated[float, typer.Option(min=0, max=2, help="How poor the cheap microscope is.")] = 1.0,
    limit: Annotated[int | None, typer.Option(min=1, help="The most regions in each split.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    root: Root = None,
) -> None:
    """Turn a dataset into a six-view M5 tree with known maps, through a simulated second microscope."""
    from malaria_bench.synthetic.microscope_tree import simulate_tree

    regions = simulate_tree(dataset, out, severity=severity, limit=limit, seed=seed, root=root)
    print(f"Simulated six views of {regions} regions. Next: malaria-bench build m5 --raw {out}")


@transfer.command()
def find(
    patch: Patch,
    view: Annotated[Path, typer.Argument(help="A wider view of the slide.")],
    overlay: Overlay = None,
    method: Method = "sift",
    as_json: AsJson = False,
) -> None:
    """Find a patch in a whole low-magnification view."""
    from malaria_bench.formats.photos import read_photo
    from malaria_bench.transfer.aids import Sighting, find_patch
    from malaria_bench.transfer.pictures import check_picture_name, save_side_by_side, with_outline

    check_picture_name(overlay, (patch, view))
    wide = read_photo(view)
    found = find_patch(read_photo(patch), wide, method)
    if overlay and isinstance(found, Sighting):
        save_side_by_side(overlay, with_outline(wide, found.corners))
    _answer(found, as_json)


@transfer.command()
def offset(
    photos: Annotated[list[Path], typer.Argument(help="Pairs of views of one spot: FIRST SECOND FIRST SECOND ...")],
    readings: Annotated[
        Path | None, typer.Option(help="A CSV of stage positions for each pair: first_x, first_y, second_x, second_y.")
    ] = None,
    method: Method = "sift",
    as_json: AsJson = False,
) -> None:
    """Fit where the centre of the view moves between two lenses, or the offset between two stages."""
    from malaria_bench.core.progress import track
    from malaria_bench.formats.photos import read_photo
    from malaria_bench.transfer.aids import fit_offset, read_readings

    if len(photos) % 2:
        raise typer.BadParameter("the last photo has no partner; give them in pairs.")
    pixels = map(read_photo, track(photos, "Matching"))
    _answer(
        fit_offset(zip(pixels, pixels, strict=True), read_readings(readings) if readings else None, method), as_json
    )


@transfer.command()
def follow(
    patch: Patch,
    frames: Annotated[list[Path], typer.Argument(help="The frames, in order.")],
    aim: Annotated[
        tuple[float, float], typer.Option(help="Where the patch should go, in pixels from the centre: see `offset`.")
    ] = (0, 0),
    inverted: Annotated[bool, typer.Option("--inverted", help="The stage moves against the picture.")] = False,
    method: Method = "sift",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each frame.")] = False,
) -> None:
    """Follow a patch through frames, saying which way to move the stage."""
    from malaria_bench.formats.photos import read_photo
    from malaria_bench.transfer.aids import follow_patch
    from malaria_bench.transfer.text import describe

    steps = follow_patch(read_photo(patch), map(read_photo, frames), aim=aim, inverted=inverted, method=method)
    for frame, step in zip(frames, steps, strict=True):
        print(describe(step, True) if as_json else f"{frame}: {describe(step, False)}", flush=True)
    raise typer.Exit(0 if step else 1)
