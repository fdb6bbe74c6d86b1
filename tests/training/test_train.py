import json
import math
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import malaria_bench
from malaria_bench.core.catalog import shipped_names
from malaria_bench.data.budgets import in_budget
from malaria_bench.data.store import open_dataset
from malaria_bench.training import job
from malaria_bench.training.recipes import PRESETS, resolve_recipe
from malaria_bench.training.run import Run
from malaria_bench.training.tiles import Tiles
from tests.training.quick import QUICK, QUICK_FLAGS, rebuild, record, weights


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("recipe", shipped_names("baselines"))
def test_every_recipe_gives_a_valid_submission(recipe, preset, cli, root, m5_root, tmp_path):
    resolved = resolve_recipe(recipe, preset)
    data, tested = ["--data=thick"], ["--data=thick", f"--root={root}"]
    if resolved.method.adapts:
        data, tested = ["--data=m5:hcm-1000x", "--target=m5:lcm-1000x"], ["--data=m5:lcm-1000x", f"--root={m5_root}"]
    # The published networks, on photos small enough for a CPU
    small = ["--set=steps=2", "--set=batch=2", "--set=min_working_size=12", "--set=max_working_size=12"]
    small += ["--set=whole_view=[96, 64]"] * bool(resolved.settings.whole_view)
    small += ["--set=bag_tile=64"] * hasattr(resolved.settings, "bag_tile")
    # Each detector's own recipe has its published backbone, whose checkpoints would be most of the others' time.
    small += ["--set=backbone=test_resnet"] * (resolved.method.name != "vanilla")
    flags = [*QUICK_FLAGS, *small * (preset == "paper"), f"--preset={preset}", "--budget=50", tested[1]]
    cli("train", recipe, *data, "--out=run", *flags)
    cli("predict", "run", *tested, "--out=test.json")
    assert 0 <= json.loads(cli("eval", "test.json", *tested, "--json").out)["ap50"] <= 1
    kept = {path.name for path in (tmp_path / "run").glob("[!.]*")}
    assert kept >= {"run.json", "recipe.toml", "weights.safetensors", "log.jsonl"}
    assert "checkpoints" not in kept
    assert (
        resolve_recipe("run/recipe.toml", preset).settings.recorded()
        == record(tmp_path / "run")["provenance"]["settings"]
    )


def test_epochs_count_passes_over_the_photos(root):
    settings = {key: value for key, value in QUICK.items() if key != "steps"} | {"epochs": 2, "whole_view": [64, 64]}
    run = malaria_bench.train("vanilla", "thick", "run", settings=settings, root=root)
    photos = sum(field.annotated for field in open_dataset("thick", root).split("train").fields)
    assert json.loads((run / "log.jsonl").read_text().splitlines()[0])["step"] == math.ceil(2 * photos / QUICK["batch"])


def test_numpy_s_numbers_give_the_run_that_python_s_do(quick_train):
    plain = quick_train("a", seed=2, budget=50, settings={"learning_rate": 0.5**10, "whole_view": (96, 64)})
    settings = {"learning_rate": np.float64(0.5**10), "whole_view": np.array([96, 64])}
    assert weights(quick_train("b", seed=np.int64(2), budget=np.int32(50), settings=settings)) == weights(plain)


def test_every_step_reaches_the_averaged_weights(quick_train):
    settings = {"schedule": "constant", "warm_up": 0}
    assert len({weights(quick_train(str(steps), settings=settings | {"steps": steps})) for steps in (1, 2, 3)}) == 3


def test_the_seed_alone_decides_the_weights(quick_train):
    assert weights(quick_train("a")) == weights(quick_train("b")) != weights(quick_train("c", seed=1))


def test_the_resolved_recipe_trains_the_same_run(quick_train, root):
    run = quick_train(settings={"learning_rate": 0.01})
    again = malaria_bench.train(run / "recipe.toml", "thick", "again", root=root)
    assert weights(again) == weights(run)
    assert record(again)["provenance"]["method"] == "vanilla"


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(quick_train, root, tmp_path, capsys):
    # A small pool, so that photos are also being swapped in and out.
    settings = {"steps": 40, "photo_memory_mb": 2}
    flags = [*QUICK_FLAGS, "--set=steps=40", "--set=photo_memory_mb=2", "--set=checkpoint_seconds=0.01"]
    command = [sys.executable, "-m", "malaria_bench", "train", "vanilla", "--data=thick", "--out=killed"]
    with subprocess.Popen([*command, f"--root={root}", *flags]) as process:
        while not (tmp_path / "killed/checkpoints/detector.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(malaria_bench.InputError, match="has not finished"):
        malaria_bench.predict("killed", data="thick", out="test.json", root=root)

    resumed = quick_train("killed", settings=settings)
    assert "Resuming" in capsys.readouterr().err
    assert weights(resumed) == weights(quick_train("whole", settings=settings))


@pytest.fixture
def second_per_step(monkeypatch):
    """A clock that moves only when a batch is cut. Gives the steps taken; a step in `fail_at` is interrupted."""
    steps, fail_at, batch = [], set(), Tiles.batch

    def counted(self, step, rng):
        if step in fail_at:
            fail_at.clear()
            raise KeyboardInterrupt
        steps.append(step)
        return batch(self, step, rng)

    monkeypatch.setattr(Tiles, "batch", counted)
    monkeypatch.setattr(job, "monotonic", lambda: len(steps))
    return steps, fail_at


def test_the_schedule_fills_the_time_limit_across_a_resume(second_per_step, root):
    steps, fail_at = second_per_step
    settings = {"batch": 2, "tile": 32, "pretrained": False, "checkpoint_seconds": 5}
    options = {"budget": 50, "max_time": 20, "settings": settings, "root": root}
    fail_at.add(12)
    with pytest.raises(KeyboardInterrupt):
        malaria_bench.train("vanilla", "thick", "run", **options)
    run = malaria_bench.train("vanilla", "thick", "run", **options)

    assert steps == [*range(12), *range(10, 20)]
    assert record(run)["provenance"]["train_seconds"] == 20
    last = json.loads((run / "log.jsonl").read_text().splitlines()[-2])
    assert last["learning_rate"] < 0.01 * record(run)["provenance"]["settings"]["learning_rate"]


def test_a_budget_run_never_sees_the_withheld_boxes(quick_train, root, tmp_path):
    fields = open_dataset("thick", root).split("train").fields
    paid = {field.image_id for field in fields if in_budget(field, 25, 1)}

    def scramble(coco, _):
        for annotation in coco["annotations"]:
            if annotation["image_id"] not in paid:
                annotation["bbox"] = [5, 5, 150, 150]

    scrambled = rebuild(root, tmp_path, scramble)
    clean, dirty = quick_train("a", budget=25, draw=1), quick_train("b", scrambled, budget=25, draw=1)
    assert weights(clean) == weights(dirty)
    assert record(clean)["scale"] == record(dirty)["scale"]
    assert (record(clean)["threshold"], record(clean)["threshold_fitted_on"]) == (0.5, [])
    assert weights(quick_train("c", scrambled, budget=25, draw=2)) != weights(quick_train("d", budget=25, draw=2))


def test_the_full_budget_fits_its_threshold_on_validation(trained):
    assert [used["split"] for used in record(trained)["threshold_fitted_on"]] == ["validation"]
    assert record(trained)["threshold"] != 0.5


@pytest.mark.parametrize("category", [1, 2])
def test_a_class_without_boxes_and_flat_boxes_still_train(category, quick_train, root, tmp_path):
    def thin_out(coco, _):
        coco["annotations"] = [each for each in coco["annotations"] if each["category_id"] == category]
        coco["annotations"][0]["bbox"][2] = 0

    assert record(quick_train(data=rebuild(root, tmp_path, thin_out)))["finished"]


def test_datasets_join_by_class_name(quick_train, root, tmp_path):
    def rename(coco, _):
        coco["categories"] = [{"id": 1, "name": "WBC"}, {"id": 2, "name": "Parasite"}]
        for annotation in coco["annotations"]:
            annotation["category_id"] = 3 - annotation["category_id"]

    joined = record(quick_train(data=["thick", rebuild(root, tmp_path, rename, "upper")]))
    assert joined["classes"]["names"] == ["parasite", "wbc"]
    first, second = joined["scale"]["cameras"]
    assert first["object_size"] == second["object_size"]


def test_a_finished_run_is_kept_and_never_overwritten(quick_train):
    run = quick_train()
    before = {path: path.stat().st_mtime_ns for path in run.glob("[!.]*")}
    quick_train()
    with pytest.raises(malaria_bench.InputError, match="differs in seed, batch"):
        quick_train(seed=1, settings={"batch": 2})
    assert {path: path.stat().st_mtime_ns for path in run.glob("[!.]*")} == before


def test_a_folder_of_other_files_is_left_alone(quick_train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/log.jsonl").write_text("mine")
    with pytest.raises(malaria_bench.InputError, match="not a run"):
        quick_train()
    assert [path.read_text() for path in (tmp_path / "run").iterdir()] == ["mine"]


def test_one_folder_takes_one_training_at_a_time(quick_train, tmp_path):
    with Run(tmp_path / "run").locked(), pytest.raises(malaria_bench.InputError, match="being trained"):
        quick_train()


def test_unreachable_weights_are_an_error_and_a_random_start_can_follow(quick_train, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    with pytest.raises(malaria_bench.InputError, match="pretrained=false"):
        quick_train(settings={"pretrained": True})
    assert record(quick_train())["finished"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--data=absent"], "not a built dataset"),
        (["--data=thick"], "two of the same name"),
        (["--budget=0"], "needs boxes"),
        (["--budget=7"], "budget"),
        (["--draw=3"], "draw"),
        (["--seed=-1"], "out of range"),
        (["--max-time=0"], "max_time cannot be 0"),
        (["--set=learning_rat=1"], "Did you mean 'learning_rate'"),
        (["--set=tile"], "KEY=VALUE"),
        (["--set=backbone=resnet0"], "not a timm network"),
        (["--set=backbone=swin_tiny_patch4_window7_224"], "photos of any size"),
        (["--target=thick"], "takes no --target"),
        (["--set=device=abacus"], "not available"),
        (["--set=learning_rate=1e8", "--set=steps=30"], "stopped being finite"),
    ],
)
def test_bad_input_exits_2_with_its_cause(arguments, cause, cli, root):
    outcome = cli("train", "vanilla", "--data=thick", "--out=run", f"--root={root}", *QUICK_FLAGS, *arguments, code=2)
    assert cause in outcome.err
