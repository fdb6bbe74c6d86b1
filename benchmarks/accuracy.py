"""Trains `vanilla` on each dataset with three seeds, as whole commands, and enters the test predictions.

usage: python benchmarks/accuracy.py DATASET... [--max-time 180] [--runs runs] [--leaderboard leaderboards]

The datasets must be built. Finished runs are reused, those of training_time.py too.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from malaria_bench.core.files import read_json, write_json
from malaria_bench.formats.text_tables import markdown

SEEDS = (0, 1, 2)


class Contender(NamedTuple):
    name: str
    recipe: str | Path
    plugin: Path | None = None
    settings: tuple[str, ...] = ()  # KEY=VALUE


class Point(msgspec.Struct, frozen=True, order=True):
    contender: str
    dataset: str
    seconds: int
    seed: int
    ap50: float
    steps: int
    predict_seconds: float  # of the whole command
    hardware: str


VANILLA = Contender("vanilla", "vanilla")


def command(*arguments: object) -> str:
    line = [sys.executable, "-m", "malaria_bench", *map(str, arguments)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def submission_path(runs: Path, contender: Contender, dataset: str, seconds: int, seed: int, split: str) -> Path:
    data = Path(dataset).name.replace(":", "-")
    return runs / f"{contender.name}-{data}-{seconds}s-{seed}" / f"{split}.parquet"


def measure(runs: Path, contender: Contender, dataset: str, seconds: int, seed: int, split: str = "test") -> Point:
    """Train, predict and score. The point is kept in the run's folder."""
    submission = submission_path(runs, contender, dataset, seconds, seed, split)
    run, kept = submission.parent, submission.with_suffix(".point.json")
    common = ["--data", dataset, *(["--plugin", contender.plugin] if contender.plugin else [])]
    settings = [f"--set={setting}" for setting in contender.settings]
    # Even for a kept point: `train` refuses a run whose recipe or data has changed since.
    command("train", contender.recipe, *common, *settings, "--out", run, "--max-time", seconds, "--seed", seed)
    if not kept.exists():
        start = time.perf_counter()
        command("predict", run, *common, "--split", split, "--out", submission)
        predict_seconds = round(time.perf_counter() - start, 1)
        ap50 = json.loads(command("eval", submission, "--data", dataset, "--split", split, "--json"))["ap50"]
        steps = max(json.loads(line).get("step", 0) for line in (run / "log.jsonl").read_bytes().splitlines())
        hardware = json.loads((run / "run.json").read_bytes())["provenance"]["hardware"]
        write_json(
            kept, Point(contender.name, dataset, seconds, seed, round(ap50, 4), steps, predict_seconds, hardware)
        )
    return read_json(kept, Point)


def table_row(dataset: str, points: list[Point]) -> list[str]:
    steps = [point.steps for point in points]
    return [
        dataset,
        ", ".join(f"{point.ap50:.3f}" for point in points),
        f"{statistics.mean(point.ap50 for point in points):.3f}",
        f"{min(steps):,}–{max(steps):,}",
        f"{statistics.median(point.predict_seconds for point in points):.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--max-time", type=int, default=180)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--leaderboard", type=Path)
    options = parser.parse_args()
    rows = [["Dataset", "Test AP50 by seed", "Mean", "Steps", "Predicting, whole command"]]
    for dataset in options.datasets:
        trials = [(options.runs, VANILLA, dataset, options.max_time, seed, "test") for seed in SEEDS]
        rows.append(table_row(dataset, [measure(*trial) for trial in trials]))
        for trial in trials if options.leaderboard else []:
            submission = submission_path(*trial)
            command("submit", submission, "--data", dataset, "--leaderboard", options.leaderboard, "--replace")
    print(markdown(rows))


if __name__ == "__main__":
    main()
