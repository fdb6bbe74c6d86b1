"""The protocol of adaptation, on drawn views."""

import json
import re
import shutil

import numpy as np
import pytest

import malaria_bench
from malaria_bench.core.catalog import shipped_names
from malaria_bench.data.builder import DRAWN_MARK_FILE
from malaria_bench.data.store import open_dataset
from malaria_bench.methods import registered
from malaria_bench.methods._moved_boxes import with_moved_boxes
from malaria_bench.methods.mean_teacher import Teacher
from malaria_bench.synthetic.thin import STAGES
from malaria_bench.training.recipes import resolve_recipe
from tests.training.quick import QUICK, QUICK_FLAGS, record, weights

SOURCE, TARGET = "m5:hcm-1000x", "m5:lcm-1000x"
ADAPTING = {name: recipe for name in shipped_names("baselines") if (recipe := resolve_recipe(name)).method.adapts}
PAIRED = [name for name, recipe in ADAPTING.items() if "pairing" in recipe.method.supervision(recipe.settings)]


def rebuilt(m5_root, folder, change=lambda raw: None):
    """As in the real M5, the cheap microscope's views declare no object size."""
    raw = shutil.copytree(m5_root / "raw", folder / "raw")
    (file,) = raw.rglob(DRAWN_MARK_FILE)
    mark = json.loads(file.read_text())
    mark["object_size"] = {view: size for view, size in mark["object_size"].items() if view.startswith("hcm")}
    file.write_text(json.dumps(mark))
    change(raw)
    malaria_bench.build("m5", raw, root=folder)
    return folder


def scramble(raw):
    rng = np.random.default_rng(0)
    for file in sorted(raw.glob("*/Annotations/LCM/*/1000x/*.xml")):
        cells = "".join(
            f"<object><name>{rng.choice(STAGES)}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + 90}</xmax><ymax>{y + 90}</ymax></bndbox></object>"
            for x, y in rng.integers(0, 100, (5, 2))
        )
        file.write_text(re.sub("(<object>.*)?</annotation>", f"{cells}</annotation>", file.read_text()))


@pytest.fixture(scope="module")
def views(m5_root, tmp_path_factory):
    return rebuilt(m5_root, tmp_path_factory.mktemp("views"))


@pytest.fixture(scope="module")
def scrambled(m5_root, views, tmp_path_factory):
    folder = rebuilt(m5_root, tmp_path_factory.mktemp("scrambled"), scramble)
    for split in ("train", "validation", "test"):
        assert open_dataset(TARGET, folder).fingerprint(split) != open_dataset(TARGET, views).fingerprint(split)
    return folder


def adapt(recipe, root, out="run", target=TARGET, **settings):
    settings = QUICK | {"steps": 2} | settings
    return malaria_bench.train(recipe, SOURCE, out, target=target, settings=settings, root=root)


@pytest.mark.parametrize("recipe", ADAPTING)
def test_only_the_oracle_reads_a_target_box(recipe, views, scrambled):
    # Each has a folder of its own, so that they share no stage.
    runs = adapt(recipe, views, "true/run"), adapt(recipe, scrambled, "scrambled/run")
    first, second = map(record, runs)
    blind = recipe != "oracle"
    assert (weights(runs[0]) == weights(runs[1])) == blind
    assert (first["scale"] == second["scale"]) == blind
    assert [used["name"] for used in first["threshold_fitted_on"]] == [SOURCE if blind else TARGET]
    assert (first["threshold_fitted_on"] == second["threshold_fitted_on"]) == blind
    assert first["threshold"] == second["threshold"] or not blind


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("recipe", ["oracle", "fourier", "mean-teacher", "registered"])
def test_the_floor_and_ceiling_have_every_common_setting_of_the_methods(recipe, preset):
    floor, own = (resolve_recipe(name, preset).settings for name in ("source-only", recipe))
    assert all(getattr(own, key) == getattr(floor, key) for key in floor.__struct_fields__)


@pytest.mark.parametrize("recipe", PAIRED)
def test_paired_methods_refuse_unpaired_data(recipe, cli, root, tmp_path):
    malaria_bench.build("other", root / "raw", format="coco", root=tmp_path)
    data = ["--data", root / "malaria_bench/thick", "--target", "other"]
    assert "needs paired views" in cli("train", recipe, *data, "--out", "run", *QUICK_FLAGS, code=2).err
    assert not (tmp_path / "run").exists()


def target_size(run):
    return record(run)["scale"]["cameras"][-1]["object_size"]


@pytest.mark.parametrize("recipe", ["source-only", "fourier", "mean-teacher", "registered"])
def test_the_target_may_have_another_magnification(recipe, views):
    target = "m5:lcm-400x"
    run = adapt(recipe, views, target=target)
    sizes = [open_dataset(f"m5:hcm-{name}", views).split("train").object_size for name in ("400x", "1000x")]
    source_size = record(run)["scale"]["cameras"][0]["object_size"]
    assert target_size(run) / source_size == pytest.approx(sizes[0] / sizes[1], rel=0.12)
    submission = malaria_bench.predict(run, data=target, out="test.json", root=views)
    assert malaria_bench.evaluate(submission, target, root=views)["ap50"] is not None


def test_a_stated_size_comes_before_the_nominal_one(m5_root):
    assert target_size(adapt("source-only", m5_root)) == open_dataset(TARGET, m5_root).split("train").object_size
    assert target_size(adapt("source-only", m5_root, "stated", target_object_size=33)) == 33


@pytest.fixture
def moved(monkeypatch):
    """The target photos that `registered` trains on, by image id."""
    seen = {}

    def spy(job):
        examples = with_moved_boxes(job)
        seen.update({each.image_id: each.objects for each in examples})
        return examples

    monkeypatch.setattr(registered, "with_moved_boxes", spy)
    return seen


@pytest.mark.parametrize("target", [TARGET, "m5:lcm-400x"])
def test_registration_brings_boxes_to_where_the_targets_own_lie(target, views, scrambled, moved):
    adapt("registered", scrambled, target=target)
    fields = open_dataset(target, views).split("train").fields
    assert len(moved) == len(fields)
    for field in fields:
        ours = moved[field.image_id]
        for box, category in zip(field.objects.boxes, field.objects.categories, strict=True):
            assert np.abs(ours.boxes[ours.categories == category] - box).max(axis=1).min() < 2


def training_photos(raw):
    return sorted(raw.glob("*/Images/LCM/train/1000x/*.png"))


def test_a_pair_with_no_map_is_counted_and_left_out(m5_root, tmp_path, moved, capsys):
    def spoil(raw):
        shutil.copy(*training_photos(raw)[:2])

    run = adapt("registered", rebuilt(m5_root, tmp_path / "spoilt", spoil))
    pairs = len(training_photos(m5_root / "raw"))
    assert len(moved) == pairs - 1
    assert f"Registered {pairs - 1} of {pairs} pairs: 1 have no map" in capsys.readouterr().err
    assert '"no_map": 1' in (run / "log.jsonl").read_text()


def test_pairs_that_all_show_other_cells_are_refused(m5_root, tmp_path):
    def spoil(raw):
        for photo in training_photos(raw):
            shutil.copy(next(raw.glob("*/Images/LCM/test/1000x/*.png")), photo)

    with pytest.raises(malaria_bench.InputError, match="shows the same cells in both views"):
        adapt("registered", rebuilt(m5_root, tmp_path / "spoilt", spoil))


def test_the_teachers_labels_are_learnt_and_survive_a_resume(views, monkeypatch):
    rounds = {"steps": 10, "burn_in": 0.2, "round_steps": 3, "round_photos": 2, "teacher_decay": 0.5}
    settings = rounds | {"min_score": 0.005, "sure_score": 0.005, "checkpoint_seconds": 1e-6}
    whole = adapt("mean-teacher", views, "whole", **settings)
    unsure = adapt("mean-teacher", views, "unsure", **settings | {"sure_score": 1, "doubtful_score": 1})
    assert weights(whole) != weights(unsure)

    batch = Teacher.batch

    def interrupted(self, student, step, rng):
        if step == 5:
            raise KeyboardInterrupt
        return batch(self, student, step, rng)

    with monkeypatch.context() as patch:
        patch.setattr(Teacher, "batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            adapt("mean-teacher", views, **settings)
    assert weights(adapt("mean-teacher", views, **settings)) == weights(whole)


@pytest.mark.parametrize("detector", ["retinanet", "fcos", "yolov3"])
@pytest.mark.parametrize("recipe", ["contrastive", "mean-teacher", "registered"])
def test_any_detector_will_do(recipe, detector, views):
    run = adapt(recipe, views, detector=detector, backbone="test_resnet")
    found = malaria_bench.predict(run, data=TARGET, out="found.json", root=views)
    assert 0 <= malaria_bench.evaluate(found, TARGET, root=views)["ap50"] <= 1
