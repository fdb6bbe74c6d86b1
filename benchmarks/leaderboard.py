"""Times `submit`, `leaderboard` and `plot` on a small and a large leaderboard, as whole processes.

    python benchmarks/leaderboard.py [--entries 9 270] [--rounds 3]

Every entry has 10,000 made-up detections on one drawn test set. Prints a Markdown table of median seconds.
"""

import argparse
import contextlib
import io
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import numpy as np

import malaria_bench
from malaria_bench.core.detections import Detections
from malaria_bench.core.progress import track
from malaria_bench.formats.submissions import write_submission
from malaria_bench.scoring.evaluate import open_truth
from malaria_bench.scoring.truth import Truth
from malaria_bench.synthetic.thick_coco import draw_thick_coco

DETECTIONS, SIDE = 10_000, 256
BUDGETS, DRAWS, SEEDS = (100, 5, 25, 10, 50, 75), 3, 3
PREDICTIONS = Path("predictions.parquet")
COMMANDS = {
    "`submit`": f"submit {PREDICTIONS} --data films --method new --trained-on films --supervision boxes",
    "`leaderboard`, drawing every plot": "leaderboard",
    "`leaderboard`, with nothing new": "leaderboard",
    "`leaderboard --check`": "leaderboard --check",
    "`plot budget`": "plot budget",
    "`plot pr`": "plot pr",
}


def predict(truth: Truth, random: np.random.Generator) -> None:
    true, extra = truth.objects, DETECTIONS - len(truth.objects)
    found = np.abs(random.normal(true.boxes, random.uniform(1, 3)))
    false = random.uniform((0, 0, 15, 15), (SIDE, SIDE, 25, 25), (extra, 4))
    detections = Detections(
        np.r_[truth.image_ids[true.rows], random.choice(truth.image_ids, extra)],
        np.r_[true.categories, np.ones(extra, np.int64)],
        np.r_[found, false],
        np.r_[random.beta(5, 2, len(true)), random.beta(1, 7, extra)],
    )
    write_submission(PREDICTIONS, detections, truth.fields, truth.classes)


def fill(folder: str, entries: int, truth: Truth) -> None:
    """A label-efficiency study, one method after another."""
    runs = (
        {"method": f"method-{method}", "budget": budget, "draw": draw, "seed": seed}
        for method in count(1)
        for seed in range(SEEDS)
        for budget in BUDGETS
        for draw in range(DRAWS)
    )
    random = np.random.default_rng(0)
    for run in track(list(islice(runs, entries)), "Entering"):
        predict(truth, random)
        with contextlib.redirect_stderr(io.StringIO()):
            malaria_bench.submit(
                PREDICTIONS, "films", leaderboard=folder, trained_on="films", supervision="boxes", **run
            )


def seconds(command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "malaria_bench", *command.split()], check=True, capture_output=True)
    return time.perf_counter() - start


def measure(entries: int, rounds: int, truth: Truth) -> list[float]:
    fill(filled := f"filled-{entries}", entries, truth)
    timings = []
    for _ in track(range(rounds), "Timing"):
        shutil.copytree(filled, "leaderboards")
        timings.append(list(map(seconds, COMMANDS.values())))
        shutil.rmtree("leaderboards")
    return list(map(statistics.median, zip(*timings, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--entries", type=int, nargs="+", default=[9, 270], help="each leaderboard's size, from 4")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        draw_thick_coco(Path("raw"), samples=100, fields_per_sample=3, size=SIDE, seed=0)
        malaria_bench.build("films", "raw", format="coco")
        columns = [measure(entries, options.rounds, open_truth("films")) for entries in options.entries]
    print("| Seconds |", " | ".join(f"{entries} entries" for entries in options.entries), "|")
    print("|---|" + "--:|" * len(columns))
    for name, *timings in zip(COMMANDS, *columns, strict=True):
        print(f"| {name} |", " | ".join(f"{each:.2f}" for each in timings), "|")


if __name__ == "__main__":
    main()
