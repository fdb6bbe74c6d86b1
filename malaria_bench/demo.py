"""The whole flow on drawn films."""

import shutil
from pathlib import Path

from malaria_bench.building.build import build
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.folders import check_ours
from malaria_bench.core.progress import note
from malaria_bench.report.plot import plot
from malaria_bench.report.submit import submit
from malaria_bench.synthetic.chittagong import draw_chittagong_1
from malaria_bench.synthetic.m5 import draw_m5
from malaria_bench.training.predict import predict
from malaria_bench.training.studies.study import study
from malaria_bench.training.train import train

THICK, THIN = "drawn-thick", "drawn-m5"
BUDGETS = (10, 100)
ABOUT = b"""Made by `malaria-bench demo`. Every photo here is synthetic: drawn by a program, not taken of a patient.
The scores show that the code runs, and say nothing of how a method does on real films.
"""
ADAPTATION = f"""recipes = ["source-only", "mean-teacher", "registered", "oracle"]
data = ["{THIN}:hcm-1000x"]
targets = ["{THIN}:lcm-1000x"]
"""


def demo(out: PathLike = "demo", *, max_time: float = 24) -> Path:
    """Compare two label budgets, then four ways to meet a cheap microscope. Returns the page to open.

    Each budget trains for `max_time` seconds, and each adaptation run for half of that.
    """
    folder = Path(out)
    about, board = folder / "ABOUT.txt", folder / "leaderboard"
    check_ours(folder, lambda _: about.is_file() and about.read_bytes() == ABOUT, "a demo")
    write_bytes(about, ABOUT)
    _compare_budgets(folder, board, max_time)
    return _compare_adaptation(folder, board, max_time / 2)


def _compare_budgets(folder: Path, board: Path, max_time: float) -> None:
    note("Drawing synthetic thick films, laid out as the Chittagong-1 download is.")
    raw = folder / "raw" / THICK
    draw_chittagong_1(raw, positives=30, negatives=10, fields_per_sample=4, traps=False)
    note(build("chittagong-1", raw, root=folder, save_as=THICK).summary)
    for budget in BUDGETS:
        note(f"\nTraining vanilla on {budget}% of the boxes.")
        run = folder / "runs" / f"budget-{budget}"
        shutil.rmtree(run, ignore_errors=True)
        train("vanilla", THICK, run, budget=budget, max_time=max_time, root=folder)
        submission = predict(run, data=THICK, out=run / "test.json", root=folder)
        submit(submission, THICK, leaderboard=board, root=folder, replace=True)
    plot("overlay", [submission], data=THICK, root=folder, out=folder / "detections.png")
    note(f"Hits, misses and false alarms are drawn in {folder / 'detections.png'}.")


def _compare_adaptation(folder: Path, board: Path, max_time: float) -> Path:
    note("\nDrawing synthetic thin films through a costly and a cheap microscope, laid out as the M5 download is.")
    raw, grid = folder / "raw" / THIN, folder / "adaptation.toml"
    draw_m5(raw, regions=48, traps=False, faded=True)
    note(build("m5", raw, root=folder, save_as=THIN).summary)
    write_bytes(grid, ADAPTATION.encode())
    outcome = study(grid, out=folder, leaderboard=board, max_time=max_time, jobs=0, replace=True, root=folder)
    if outcome.failures or not outcome.page:
        raise InputError(grid, "; ".join(outcome.failures.values()), "Put that right, and run the demo again.")
    note(f"\n{outcome.tables_as_text()}\n")
    return outcome.page
