"""The faults that detectors are known for on blood films, for every detector in the registry."""

import json
import os
import subprocess
import sys
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image

import malaria_bench
from malaria_bench.core.boxes import centres
from malaria_bench.training import job
from malaria_bench.training.detectors import DETECTORS
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.tiles import Tiles
from tests.training.quick import QUICK, weights

WIDTH, SIDE = 4032, 42
TINY = {"backbone": "test_resnet"}  # timm's smallest ResNet
every_detector = pytest.mark.parametrize("detector", DETECTORS)


def draw_spots(path, height, places):
    pixels = np.full((height, WIDTH, 3), 200, np.uint8)
    for place in places:
        cv2.circle(pixels, place, SIDE // 2, (90, 40, 130), cv2.FILLED)
    Image.fromarray(pixels).save(path, quality=95)


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    """Wide photos of spots. Every fourth is empty, one box is flat, and the class `gametocyte` has no box."""
    folder, rng = tmp_path_factory.mktemp("strips"), np.random.default_rng(0)
    (folder / "raw").mkdir()
    images, boxes = [], [(1, [9, 9, 0, 30])]
    for number in range(1, 11):
        lattice = product(range(40, WIDTH - 40, 70), (40, 110))
        places = [place for place in lattice if number % 4 and rng.random() < 0.6]
        draw_spots(folder / f"raw/{number}.jpg", 150, places)
        images.append({"id": number, "file_name": f"{number}.jpg", "width": WIDTH, "height": 150})
        boxes += [(number, [x - SIDE / 2, y - SIDE / 2, SIDE, SIDE]) for x, y in places]
    coco = {
        "images": images,
        "annotations": [
            {"id": index, "image_id": number, "category_id": 1, "bbox": box}
            for index, (number, box) in enumerate(boxes, 1)
        ],
        "categories": [{"id": 1, "name": "ring"}, {"id": 2, "name": "gametocyte"}],
    }
    (folder / "raw/annotations.json").write_text(json.dumps(coco))
    return malaria_bench.build("strips", folder / "raw", format="coco", root=folder).folder


@every_detector
def test_400_small_parasites_in_a_wide_photo_are_each_found_once(detector, strips, tmp_path):
    settings = QUICK | TINY | {"detector": detector, "steps": 160, "learning_rate": 0.005}
    run = malaria_bench.train("vanilla", strips, "run", budget=75, settings=settings)
    # Each row is shifted, so that every seam between windows cuts through spots at several depths.
    places = [(40 + 70 * column + 9 * row, 40 + 70 * row) for column in range(50) for row in range(8)]
    draw_spots("full.jpg", 570, places)
    out = malaria_bench.predict(run, "full.jpg", out="found.json", object_size=SIDE)

    sure = np.array([row["bbox"] for row in json.loads(out.read_text()) if row["score"] >= 0.5])
    distances = np.linalg.norm(centres(sure)[:, None] - places, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(400))
    assert distances.min(axis=1).max() < SIDE / 4
    assert np.median(sure[:, 2:]) == pytest.approx(SIDE, rel=0.15)


@every_detector
def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(detector, quick_train, monkeypatch):
    steps, batch = [], Tiles.batch

    def counted(self, step, rng):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return batch(self, step, rng)

    monkeypatch.setattr(Tiles, "batch", counted)
    monkeypatch.setattr(job, "monotonic", lambda: len(steps))
    options = {"budget": 50, "settings": TINY | {"detector": detector, "steps": 5, "checkpoint_seconds": 2}}
    with pytest.raises(KeyboardInterrupt):
        quick_train("broken", **options)
    resumed = quick_train("broken", **options)
    assert steps == [0, 1, 2, 3, 2, 3, 4]
    assert weights(resumed) == weights(quick_train("whole", **options))


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    "choice", [*(["vanilla", f"--set=detector={name}"] for name in DETECTORS), ["yolov3", "--preset=paper"]], ids=str
)
def test_unreachable_weights_stop_the_run(choice, cli, root, tmp_path):
    refusal = cli("train", *choice, "--data=thick", "--out=run", f"--root={root}", "--set=steps=1", code=2).err
    assert "pretrained=false" in refusal
    assert ("darknet53" if "yolov3" in choice else "resnet18") in refusal
    assert not (tmp_path / "run/weights.safetensors").exists()


def test_two_processes_that_predict_into_one_file_give_each_field_once(trained, root, tmp_path):
    command = [sys.executable, "-m", "malaria_bench", "predict", trained, "--data=thick", f"--root={root}"]
    launched = [os.environ | {"RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(2)]  # as by torchrun
    processes = [subprocess.Popen([*command, "--out=both.json"], env=variables) for variables in launched]
    assert [process.wait() for process in processes] == [0, 0]
    alone = malaria_bench.predict(trained, data="thick", out="alone.json", root=root)
    assert json.loads((tmp_path / "both.json").read_text()) == json.loads(alone.read_text()) != []


@pytest.mark.parametrize(
    ("recipe", "backbone", "rate", "epochs"),
    [
        ("retinanet", "resnet50", 0.01, 30),
        ("fcos", "resnet50", 0.001, 30),
        ("yolov3", "darknet53", 0.01, 100),
    ],
)
def test_paper_is_m5s_schedule_and_fast_changes_only_the_detector(recipe, backbone, rate, epochs):
    paper = resolve_recipe(recipe, "paper").settings
    assert (paper.detector, paper.detector_size, paper.pretrained) == (recipe, "full", True)
    assert paper.backbone.split(".")[0] == backbone
    assert (paper.optimiser, paper.momentum, paper.learning_rate) == ("sgd", 0.9, rate)
    assert (paper.schedule, paper.drop_after_epochs, paper.epochs, paper.steps) == ("drops", (8, 12), epochs, None)
    assert resolve_recipe(recipe).settings == resolve_recipe("vanilla", overrides={"detector": recipe}).settings
