import importlib
import sys
from pathlib import Path

import pytest
import torch
from torchvision.models.detection import retinanet_resnet50_fpn

import malaria_bench
from malaria_bench.core.labels import Classes
from malaria_bench.training.kit import Blueprint

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("training_time")
    monkeypatch.setattr(module, "POINTS", tmp_path / "points.csv")
    monkeypatch.setattr(module, "FIGURE", tmp_path / "figure.png")
    return module


def test_the_mean_counts_only_seeds_that_ran_on_every_dataset(benchmark):
    scores = [("a", 0, 0.1), ("a", 0, 0.8), ("b", 0, 0.4), ("a", 1, 0.9), ("b", 1, 0.7), ("a", 2, 0.7)]
    for dataset, seed, ap50 in scores:
        benchmark.add_points(benchmark.POINTS, [benchmark.Point("vanilla", dataset, 90, seed, ap50, 1000, 1.0, "CPU")])

    row = benchmark.table(benchmark.read_points(benchmark.POINTS)).splitlines()[-1].replace("\\", "")
    assert row == "| vanilla (ours) | 90 s | 3 | 0.800 (0.100) | 0.550 (0.212) | 0.700 (0.141) | 1,000 |"


@pytest.fixture
def asked(benchmark, root, cli, monkeypatch):
    """The commands that the benchmark has run, which it runs in this process."""
    names = []

    def command(*arguments):
        names.append(arguments[0])
        return cli(*arguments, "--root", root).out

    monkeypatch.setattr(sys.modules["accuracy"], "command", command)
    return names


def run(module, options, monkeypatch):
    monkeypatch.setattr(sys, "argv", [module.__file__, *options.split()])
    module.main()


def test_our_points_are_entered_without_being_made_again(benchmark, asked, monkeypatch):
    run(benchmark, "thick --contenders vanilla --times 1 --seeds 0", monkeypatch)
    monkeypatch.setattr(sys.modules["accuracy"], "SEEDS", [0])
    run(sys.modules["accuracy"], "thick --max-time 1 --leaderboard board", monkeypatch)

    assert asked == ["train", "predict", "eval", "train", "submit"]
    assert len(list(Path("board").rglob("*.parquet"))) == len(benchmark.read_points(benchmark.POINTS)) == 1


def test_a_peer_is_scored_once_and_validation_leaves_the_published_points_alone(benchmark, root, asked, monkeypatch):
    for _ in range(2):
        run(benchmark, "thick --contenders retinanet-resnet18 --times 1 --split validation", monkeypatch)

    assert asked == ["train", "predict", "eval", "train"]
    (point,) = benchmark.read_points(Path("runs/points.csv")).itertuples()
    submission = "runs/retinanet-resnet18-thick-1s-0/validation.parquet"
    assert point.ap50 == round(malaria_bench.evaluate(submission, "thick", split="validation", root=root)["ap50"], 4)
    assert Path("runs/figure.png").exists()
    assert not benchmark.POINTS.exists()
    assert not benchmark.FIGURE.exists()


def test_retinanet_starts_from_torchvisions_file(benchmark):
    coco = retinanet_resnet50_fpn(weights_backbone=None).state_dict()
    torch.save(coco, "coco.pth")
    peer = importlib.import_module("peers.torchvision_retinanet").DETECTOR_CLASS
    started = peer(Blueprint(Classes(("parasite",)), "coco.pth", 20, pretrained=True)).network.state_dict()

    differing = {name for name, value in started.items() if not torch.equal(value, coco[name])}
    assert differing == {f"head.classification_head.cls_logits.{part}" for part in ("weight", "bias")}
