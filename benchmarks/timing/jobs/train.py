"""A fixed number of `vanilla` steps, beside a plain float32 PyTorch loop over the same network and kind of tiles.

Both start from random weights, so that nothing is downloaded. Only `train` checkpoints, averages its weights and fits
a count threshold.
"""

import json
from pathlib import Path

from timing.case import Case, Job, timed

PHOTO_SIDE, RUN = 768, "run"


def prepare(inputs: Path, size: tuple[int, int]) -> str:
    from malaria_bench import build
    from malaria_bench.data.store import open_dataset
    from malaria_bench.synthetic.thick_coco import draw_thick_coco

    samples, steps = size
    draw_thick_coco(inputs / "raw", samples=samples, size=PHOTO_SIDE)
    build("films", inputs / "raw", format="coco", root=inputs)
    recipe = f'extends = "vanilla"\n[fast]\nsteps = {steps}\npretrained = false\n'
    (inputs / "recipe.toml").write_text(recipe)
    return f"{steps} steps on {len(open_dataset('films', inputs).split('train').fields)} photos"


def command(inputs: Path) -> list[object]:
    return ["train", inputs / "recipe.toml", "--data", "films", "--root", inputs, "--out", RUN]


def python(inputs: Path) -> None:
    from malaria_bench import train

    with timed():
        train(inputs / "recipe.toml", "films", RUN, root=inputs)


def plain_loop(inputs: Path) -> None:
    from timing.plain_training import fit

    with timed():
        fit(inputs / "recipe.toml", "films", inputs, Path(RUN))


def outcome(inputs: Path, out: Path) -> str:
    lines = map(json.loads, (out / RUN / "log.jsonl").read_text().splitlines())
    last = [line for line in lines if "losses" in line][-1]
    return f"loss {sum(last['losses'].values()):.1f} by step {last['step']}"


CASE = Case("`train`", command, python, {"A float32 PyTorch loop": plain_loop}, outcome)
JOB = Job({"small": (6, 10), "large": (20, 100)}, prepare, [CASE])
