"""Scoring every entry again, and writing the tables and plots, beside a script that does so without intervals."""

import csv
import shutil
from pathlib import Path
from statistics import fmean

from timing.case import Case, Job, timed


def prepare(inputs: Path, entries: int) -> str:
    from timing.made_up import DETECTIONS_PER_ENTRY, write_study

    write_study(inputs, entries)
    return f"{entries} entries of {DETECTIONS_PER_ENTRY:,} detections"


def copy_entries(inputs: Path, out: Path) -> None:
    shutil.copytree(inputs / "leaderboards", out / "leaderboards")


def python(inputs: Path) -> None:
    from malaria_bench import leaderboard

    with timed():
        leaderboard(root=inputs)


def script(inputs: Path) -> None:
    from timing.leaderboard_script import publish

    with timed():
        publish(inputs)


def outcome(inputs: Path, out: Path) -> str:
    (table,) = out.rglob("data-runs.csv")
    mean = fmean(float(run["AP50"]) for run in csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    return f"mean AP50 {mean:.4f}, {len(list(out.rglob('*.png')))} plots"


PEERS = {"ultrafast-pycocotools, pandas and matplotlib": script}
CASE = Case("`leaderboard`", lambda inputs: ["leaderboard", "--root", inputs], python, PEERS, outcome, copy_entries)
JOB = Job({"small": 9, "large": 270}, prepare, [CASE])
