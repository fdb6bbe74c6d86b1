"""Trains `vanilla` on each dataset with three seeds, as whole commands, and enters the test predictions.

usage: python benchmarks/accuracy.py DATASET... [--max-time 180] [--runs runs] [--leaderboard leaderboards]

The datasets must be built. Finished runs are reused, so an interrupted benchmark goes on where it stopped.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

SEEDS = (0, 1, 2)


def command(*arguments: object) -> tuple[str, float]:
    start = time.perf_counter()
    line = [sys.executable, "-m", "malaria_bench", *map(str, arguments)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout, time.perf_counter() - start


def measure(dataset: str, seed: int, options: argparse.Namespace) -> tuple[float, int, float]:
    """Test AP50, training steps, and the seconds that `predict` took."""
    run = options.runs / f"{dataset}-{seed}"
    command("train", "vanilla", "--data", dataset, "--out", run, "--max-time", options.max_time, "--seed", seed)
    _, seconds = command("predict", run, "--data", dataset, "--out", run / "test.parquet")
    report, _ = command("eval", run / "test.parquet", "--data", dataset, "--json")
    if options.leaderboard:
        command("submit", run / "test.parquet", "--data", dataset, "--leaderboard", options.leaderboard, "--replace")
    steps = max(json.loads(line).get("step", 0) for line in (run / "log.jsonl").read_text().splitlines())
    return json.loads(report)["ap50"], steps, seconds


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--max-time", type=float, default=180)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--leaderboard", type=Path)
    options = parser.parse_args()
    print("| Dataset | Test AP50 by seed | Mean | Steps | `predict`, whole command |\n|---|---|--:|--:|--:|")
    for dataset in options.datasets:
        scores, steps, seconds = zip(*(measure(dataset, seed, options) for seed in SEEDS), strict=True)
        cells = [
            f"`{dataset}`",
            ", ".join(f"{score:.3f}" for score in scores),
            f"{statistics.mean(scores):.3f}",
            f"{min(steps):,}–{max(steps):,}",
            f"{statistics.median(seconds):.1f} s",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
