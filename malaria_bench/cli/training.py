"""`train`, `predict` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from malaria_bench.cli.options import Plugins, Root, Split
from malaria_bench.core.ranks import launched

commands = typer.Typer()

Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May repeat.")]


@commands.command()
def train(
    recipe: Annotated[str, Argument(help="A recipe's name, such as vanilla, or your own TOML file.")],
    data: Annotated[list[str], Option(help="A built dataset. May repeat.")],
    out: Annotated[Path, Option(help="The run's folder. The same command again resumes it.")],
    target: Annotated[str | None, Option(help="The built dataset to adapt to, for adaptation recipes.")] = None,
    budget: Annotated[int, Option(help="Percent of the boxed training fields: 0, 5, 10, 25, 50, 75 or 100.")] = 100,
    draw: Annotated[int, Option(help="Which stored draw of that budget: 0, 1 or 2.")] = 0,
    preset: Annotated[str, Option(help="Which of the recipe's presets.")] = "fast",
    max_time: Annotated[float | None, Option(help="Seconds to train for. The schedule fits itself to them.")] = None,
    seed: Annotated[int, Option(help="Seeds the weights and the tiles.")] = 0,
    assignments: Assignments = None,
    stages: Annotated[Path | None, Option(help="Where runs share stages. Default: stages/ beside --out.")] = None,
    plugins: Plugins = None,
    root: Root = None,
) -> None:
    """Train a baseline."""
    from malaria_bench.core.assignments import parse_assignments
    from malaria_bench.training.train import train

    settings = parse_assignments(assignments or [])
    run = train(
        recipe,
        data,
        out,
        target=target,
        budget=budget,
        draw=draw,
        preset=preset,
        max_time=max_time,
        seed=seed,
        settings=settings,
        root=root,
        stages=stages,
        plugins=plugins or (),
    )
    if launched().leads:
        print(run)


@commands.command()
def predict(
    run: Annotated[str, Argument(help="A finished run's folder, or its Hub id: OWNER/NAME[@REVISION].")],
    out: Annotated[Path, Option(help="A .json, .jsonl, .parquet or .csv file, or a folder for YOLO text files.")],
    images: Annotated[list[Path] | None, Argument(help="Loose photos, or folders of them.")] = None,
    data: Annotated[str | None, Option(help="A built dataset, in place of loose photos.")] = None,
    split: Split = "test",
    object_size: Annotated[float | None, Option(help="A parasite's width in these photos, in pixels.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    plugins: Plugins = None,
    root: Root = None,
) -> None:
    """Write a submission, or boxes, counts and overlays for loose photos."""
    from malaria_bench.core.files import read_text
    from malaria_bench.core.progress import note
    from malaria_bench.training.loose_photos import counts_path, overlays_path
    from malaria_bench.training.predict import predict

    predict(
        run,
        images or (),
        out=out,
        data=data,
        split=split,
        object_size=object_size,
        device=device,
        root=root,
        plugins=plugins or (),
    )
    if not launched().leads:
        return
    if images:
        print(read_text(counts_path(out)), end="")
        note(f"Wrote {out}, {counts_path(out)} and {overlays_path(out)}.")
    else:
        print(out)


@commands.command()
def demo(
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("demo"),
    max_time: Annotated[float, Option(help="Seconds for each label budget. An adaptation run gets half.")] = 24,
) -> None:
    """Run the whole flow on drawn films."""
    from malaria_bench.demo import demo

    print(f"Open {demo(out, max_time=max_time)}")
