"""`train` and `predict` when they are killed, run out of disk, or have a rival."""

import json
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import malaria_bench.training.predict
import malaria_bench.training.train
from malaria_bench.core.detections import Detections, Sidecar
from malaria_bench.data.store import open_dataset
from malaria_bench.training.prediction_files import write_predictions
from malaria_bench.training.run import Run
from tests.reliability.harness import (
    KILLED,
    command,
    contents,
    finish,
    kill_at,
    kill_moments,
    run,
    small_disk,
    together,
)
from tests.training.quick import QUICK_FLAGS, record, weights

SMALL = [*QUICK_FLAGS, "--set=steps=3", "--set=checkpoint_seconds=1e-6", "--set=min_score=0.01", "--budget=50"]


@pytest.fixture(scope="module")
def train(m5_root):
    def operation(out, *flags, recipe="vanilla"):
        return command("train", recipe, "--data=m5", f"--root={m5_root}", f"--out={out}", *SMALL, *flags)

    return operation


@pytest.fixture(scope="module")
def predict(m5_root):
    return lambda trained, out: command("predict", trained, "--data=m5", f"--root={m5_root}", f"--out={out}")


@pytest.fixture(scope="module")
def runs(train, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("run") for _ in range(2)]
    for seed, folder in enumerate(folders):
        finish(train(folder, f"--seed={seed}"))
    return folders


def assert_same_run(folder, whole):
    assert record(folder)["finished"]
    assert weights(folder) == weights(whole)
    assert contents(folder).keys() - {".lock"} == contents(whole).keys() - {".lock"}
    assert all(map(json.loads, (folder / "log.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("recipe", "flags"), [("semisl", []), ("fake-target", ["--target=m5:lcm-1000x", "--set=cyclegan_batch=1"])]
)
def test_a_killed_run_ends_as_an_unbroken_one(recipe, flags, train):
    whole, codes = Path("whole/run"), []
    for number, moment in enumerate(kill_moments(train(whole, *flags, recipe=recipe), times=2)):
        again = train(f"{number}/run", *flags, recipe=recipe)
        codes.append(run(again, moment).code)
        finish(again)
        assert_same_run(Path(f"{number}/run"), whole)
    assert KILLED in codes


def test_a_full_disk_names_the_checkpoint_and_the_run_then_completes(train, runs):
    with small_disk("disk", megabytes=160) as disk:
        outcome = disk.run_with_room(train("disk/run"), 2**20)
        assert outcome.is_refusal
        assert "detector.pt" in outcome.err
        finish(train("disk/run"))
        assert_same_run(Path("disk/run"), runs[0])


def test_weights_that_do_not_fit_cost_no_training(train, runs, monkeypatch):
    with small_disk("disk", megabytes=160) as disk:
        with monkeypatch.context() as patch:
            patch.setattr(Run, "finish", lambda *_: None)
            finish(train("disk/run"))
        saved = contents("disk/run/checkpoints")
        outcome = disk.run_with_room(train("disk/run"), 2**20)
        assert outcome.is_refusal
        assert "weights.safetensors" in outcome.err
        assert contents("disk/run/checkpoints") == saved
        assert "Resuming detector at step 3" in finish(train("disk/run")).err
        assert_same_run(Path("disk/run"), runs[0])


def test_a_full_disk_leaves_no_torn_line_in_the_log():
    with small_disk("disk") as disk:
        logged = Run(Path("disk"))
        logged.log({"step": 1})
        assert "log.jsonl" in disk.run_with_room(lambda: logged.log({"long": "x" * 20_000}), 4096).err.splitlines()[-1]
        assert logged.log_file.read_text() == '{"step": 1}\n'


def test_two_trainings_at_once_leave_one_whole_run(train, runs):
    outcomes = together(train("run", "--seed=0"), train("run", "--seed=1"))
    winner = record(Path("run"))["provenance"]["seed"]
    assert outcomes[winner].code == 0
    assert outcomes[1 - winner].is_refusal
    assert_same_run(Path("run"), runs[winner])


def test_a_finished_run_is_seen_before_any_photo_is_measured(train, runs, monkeypatch):
    monkeypatch.delattr(malaria_bench.training.train, "measure_scale")
    assert "already trained" in finish(train(runs[0])).err


@pytest.mark.parametrize("name", ["found.json", "yolo"])
def test_predictions_are_replaced_with_their_record_or_not_at_all(name, predict, runs):
    with small_disk("disk") as disk:
        first, second = (predict(trained, f"disk/out/{name}") for trained in runs)
        finish(first)
        earlier = contents("disk/out")
        assert disk.run_with_room(second, 4096).is_refusal
        assert contents("disk/out") == earlier

        finish(second)
        later = contents("disk/out")
        assert later != earlier
        assert [outcome.code for outcome in together(first, second)] == [0, 0]
        assert contents("disk/out") in (earlier, later)


@pytest.mark.parametrize("name", ["found.json", "yolo"])
def test_killed_at_any_moment_predictions_score_as_the_old_or_the_new_or_are_refused(name, m5_root):
    split = open_dataset("m5", m5_root).split("test")

    def write(rows):
        ids, ones = np.full(rows, split.fields[0].image_id), np.ones(rows, np.int64)
        found = Detections(ids, ones, np.full((rows, 4), 20.0), ones / 2)
        write_predictions(Path(name), found, split.fields, split.classes, Sidecar(threshold=rows / 10))

    def scored():
        try:
            report = malaria_bench.evaluate(name, "m5", root=m5_root)
        except malaria_bench.InputError:
            return "refused"
        return report["submission"]["detections"], report["count"]["threshold"]

    seen = set()
    for change in count():
        write(1)
        if run(partial(write, 2), kill_at(change)).code != KILLED:
            break
        seen.add(scored())
    assert seen == {(1, 0.1), "refused", (2, 0.2)}
