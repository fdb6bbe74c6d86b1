"""`predict` on 12-megapixel photos, beside a plain float32 pass of a smaller network at the same scale.

These drawn photos have no black surround to skip. benchmarks/prediction.py uses real ones, and compares AP too.
"""

import shutil
from pathlib import Path

from timing.case import Case, Job, timed
from timing.phone_photos import draw_download

ZOOM, PARASITE_SIDE = 0.5, 40


def prepare(inputs: Path, photos: int) -> str:
    from malaria_bench import build, train
    from malaria_bench.data.store import open_dataset

    draw_download(inputs / "raw", 60)
    build("films", inputs / "raw", format="coco", root=inputs)
    shutil.rmtree(inputs / "raw")
    brief = {"steps": 1, "pretrained": False, "max_working_size": ZOOM * PARASITE_SIDE, "min_score": 0.5}
    train("vanilla", "films", inputs / "run", root=inputs, budget=5, settings=brief)
    (inputs / "photos").mkdir()
    for row, content in enumerate(open_dataset("films", inputs).split("train").photos(range(photos))):
        (inputs / "photos" / f"{row}.jpg").write_bytes(content)
    return f"{photos} photos of 12 megapixels"


def command(inputs: Path) -> list[object]:
    return ["predict", inputs / "run", inputs / "photos", "--object-size", PARASITE_SIDE, "--out", "found.csv"]


def python(inputs: Path) -> None:
    from malaria_bench import predict

    with timed():
        predict(inputs / "run", inputs / "photos", object_size=PARASITE_SIDE, out="found.csv")


def plain_pass(inputs: Path) -> None:
    """With the overlay that `predict` also saves for each photo."""
    import cv2

    from timing.plain_prediction import PlainDetector

    with timed():
        detector = PlainDetector()
        for path in (inputs / "photos").iterdir():
            detector(path.read_bytes(), ZOOM)
            cv2.imwrite(path.name, cv2.imread(path))


def outcome(inputs: Path, out: Path) -> str:
    done = len(list(out.rglob("*.jpg")))
    if done != len(list((inputs / "photos").iterdir())):
        raise RuntimeError("Some photos were left out.")
    return f"{done} overlays"


CASE = Case("`predict`", command, python, {"A float32 pass": plain_pass}, outcome)
JOB = Job({"small": 2, "large": 16}, prepare, [CASE])
