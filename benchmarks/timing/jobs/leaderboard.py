"""Scoring every entry again, and writing the tables and plots, beside a script that does the main part of that.

The script computes no intervals, counts or clinical measures, and draws three of our five plots.
"""

import csv
import shutil
from pathlib import Path
from statistics import fmean

from timing.case import Case, Job, timed

DPI = 200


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
    import numpy as np
    import pandas as pd
    from ultrafast_pycocotools.coco import COCO
    from ultrafast_pycocotools.cocoeval import COCOeval

    from timing.by_hand import RECALLS, draw_budgets, draw_curves, precision

    with timed():
        ious, at_50, at_75 = np.arange(10, 100, 5) / 100, 8, 13
        truth, runs = COCO(str(inputs / "truth.json")), pd.read_csv(inputs / "runs.csv")
        curves = np.array([precision(COCOeval, truth, inputs / file, ious) for file in runs["file"]])
        by_iou = curves.mean(axis=2)
        runs = runs.assign(ap50=by_iou[:, at_50], ap75=by_iou[:, at_75], ap=by_iou[:, at_50:].mean(axis=1))
        table = runs.groupby(["budget", "method"])[["ap50", "ap75", "ap"]].agg(["mean", "std"])
        table.to_csv("results.csv")
        table.to_html("index.html")
        table.to_latex("results.tex")
        runs.rename(columns={"ap50": "AP50"}).to_csv("data-runs.csv")
        methods = runs[runs["budget"] == 100].groupby("method").groups
        draw_curves(ious, {name: by_iou[own] for name, own in methods.items()}, ("IoU", "AP"), "iou.png", DPI)
        at_half = {name: curves[own, at_50] for name, own in methods.items()}
        draw_curves(RECALLS, at_half, ("Recall", "Precision"), "pr.png", DPI)
        draw_budgets(runs, "budget.png", DPI)


def outcome(inputs: Path, out: Path) -> str:
    (table,) = out.rglob("data-runs.csv")
    mean = fmean(float(run["AP50"]) for run in csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    return f"mean AP50 {mean:.4f}, {len(list(out.rglob('*.png')))} plots"


PEERS = {"ultrafast-pycocotools, pandas and matplotlib": script}
CASE = Case("`leaderboard`", lambda inputs: ["leaderboard", "--root", inputs], python, PEERS, outcome, copy_entries)
JOB = Job({"small": 9, "large": 270}, prepare, [CASE])
