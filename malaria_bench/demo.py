"""The whole flow on drawn films."""

import shutil
from pathlib import Path

from malaria_bench.building.build import build
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, write_bytes
from malaria_bench.core.progress import note
from malaria_bench.report.leaderboard import leaderboard
from malaria_bench.report.plot import plot
from malaria_bench.report.submit import submit
from malaria_bench.synthetic.chittagong import draw_chittagong_1
from malaria_bench.training.predict import predict
from malaria_bench.training.train import train

DATASET = "drawn-thick"
BUDGETS = (10, 100)
ABOUT = b"""Made by `malaria-bench demo`. Every photo here is synthetic: drawn by a program, not taken of a patient.
The scores show that the code runs, and say nothing of how a method does on real films.
"""


def demo(out: PathLike = "demo", *, max_time: float = 30) -> Path:
    """Draw, build, train at two label budgets, predict, score and rank. Returns the page to open."""
    folder = Path(out)
    about, raw, board = folder / "ABOUT.txt", folder / "raw", folder / "leaderboard"
    if folder.is_file() or (any(folder.glob("*")) and not (about.is_file() and about.read_bytes() == ABOUT)):
        raise InputError(folder, "holds something other than a demo", "Choose another --out.")
    write_bytes(about, ABOUT)
    runs = {budget: folder / "runs" / f"budget-{budget}" for budget in BUDGETS}
    for earlier in runs.values():
        shutil.rmtree(earlier, ignore_errors=True)

    note("Drawing synthetic thick films, laid out as the Chittagong-1 download is.")
    draw_chittagong_1(raw, positives=30, negatives=10, fields_per_sample=4, traps=False)
    note(build("chittagong-1", raw, root=folder, save_as=DATASET).summary)
    for budget in BUDGETS:
        note(f"\nTraining vanilla on {budget}% of the boxes.")
        run = train("vanilla", DATASET, runs[budget], budget=budget, max_time=max_time, root=folder)
        submission = predict(run, data=DATASET, out=run / "test.json", root=folder)
        submit(submission, DATASET, leaderboard=board, root=folder, replace=True)
    plot("overlay", [submission], data=DATASET, root=folder, out=folder / "detections.png")
    note(f"Hits, misses and false alarms are drawn in {folder / 'detections.png'}.")
    return leaderboard(board, root=folder).page
