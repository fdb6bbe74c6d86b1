"""A figure of stored scores and one of a loose submission, each beside a script."""

from pathlib import Path

from timing.case import Case, Job, timed

OUT, DPI = "figure.png", 300


def prepare(inputs: Path, size: tuple[int, int]) -> str:
    from timing.made_up import write_study, write_test_set

    entries, fields = size
    write_study(inputs, entries)
    return f"{entries} entries; or {write_test_set(inputs / 'loose', fields)}"


def budget_command(inputs: Path) -> list[object]:
    return ["plot", "budget", "--leaderboard", inputs / "leaderboards", "--out", OUT]


def budget(inputs: Path) -> None:
    from malaria_bench import plot

    with timed():
        plot("budget", leaderboard=inputs / "leaderboards", out=OUT)


def budget_script(inputs: Path) -> None:
    """From a CSV file of scores."""
    import matplotlib.figure  # noqa: F401 - off the clock, as ours is
    import pandas as pd

    from timing.by_hand import draw_budgets

    with timed():
        draw_budgets(pd.read_csv(inputs / "runs.csv"), OUT, DPI)


def pr_command(inputs: Path) -> list[object]:
    return ["plot", "pr", inputs / "loose/predictions.json", "--data", inputs / "loose/truth.json", "--out", OUT]


def pr(inputs: Path) -> None:
    from malaria_bench import plot

    with timed():
        plot("pr", inputs / "loose/predictions.json", data=inputs / "loose/truth.json", out=OUT)


def pr_script(inputs: Path) -> None:
    import matplotlib.figure  # noqa: F401 - off the clock, as ours is
    from ultrafast_pycocotools.coco import COCO
    from ultrafast_pycocotools.cocoeval import COCOeval

    from timing.by_hand import RECALLS, draw_curves, precision

    with timed():
        truth = COCO(str(inputs / "loose/truth.json"))
        curve = precision(COCOeval, truth, str(inputs / "loose/predictions.json"), [0.5])
        draw_curves(RECALLS, {"predictions": curve}, ("Recall", "Precision"), OUT, DPI)


def outcome(inputs: Path, out: Path) -> str:
    from PIL import Image

    return f"{Image.open(out / OUT).width:,} pixels wide"


CASES = [
    Case("`plot budget`, of entries", budget_command, budget, {"pandas and matplotlib": budget_script}, outcome),
    Case("`plot pr`, of a JSON file", pr_command, pr, {"ultrafast-pycocotools and matplotlib": pr_script}, outcome),
]
JOB = Job({"small": (9, 96), "large": (108, 1883)}, prepare, CASES)
