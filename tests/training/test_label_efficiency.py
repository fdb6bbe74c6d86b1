import json
from itertools import count
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO
from safetensors.torch import load_file

import malaria_bench
from malaria_bench.core.labels import Classes
from malaria_bench.data.budgets import in_budget
from malaria_bench.data.store import open_dataset
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from malaria_bench.training import job, stages
from malaria_bench.training.detectors import DETECTORS
from malaria_bench.training.examples import with_decoys
from tests.training.quick import QUICK, rebuild, record, weights

# An untrained classifier is sure of nothing, so every positive photo is let through.
EAGER = {"icam_start_score": 0, "icam_stop_score": 0, "min_activation": 0, "bootstrap_rounds": 1}
SETTINGS = {"milca": QUICK | EAGER, "semisl": QUICK | {"pseudo_score": 0.02}}


@pytest.fixture
def train(root, tmp_path):
    def run(recipe, name, data="thick", settings=None, **options):
        settings = SETTINGS[recipe] | (settings or {})
        return malaria_bench.train(recipe, data, tmp_path / name, settings=settings, root=root, **options)

    return run


def stage_folders(run):
    lines = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return {line["stage"]: run.parent / "stages" / line["folder"] for line in lines if "folder" in line}


@pytest.mark.parametrize(
    ("recipe", "budget", "settings"),
    [("milca", 0, {}), ("milca", 25, {}), ("milca", 25, {"box_size": 30}), ("semisl", 25, {})],
)
def test_scrambling_the_withheld_boxes_changes_nothing(recipe, budget, settings, train, root, tmp_path):
    paid = {
        field.image_id for field in open_dataset("thick", root).split("train").fields if in_budget(field, budget, 1)
    }

    def scramble(coco, _):
        for annotation in coco["annotations"]:
            if annotation["image_id"] not in paid:
                annotation["bbox"] = [5, 5, 150, 150]

    clean = train(recipe, "a/run", settings=settings, budget=budget, draw=1)
    dirty = train(recipe, "b/run", rebuild(root, tmp_path, scramble), settings, budget=budget, draw=1)
    assert weights(clean) == weights(dirty)
    assert (record(clean)["scale"], record(clean)["threshold"]) == (record(dirty)["scale"], 0.5)


def test_budgets_share_the_weak_stages_and_fine_tune_only_the_heads(train, capsys):
    settings = {"box_size": 30, "fine_tune": "heads"}
    weak = train("milca", "weak", settings=settings, budget=0)
    capsys.readouterr()
    tuned = train("milca", "tuned", settings=settings, budget=50, draw=2)
    assert capsys.readouterr().err.count("Reusing") == len(stage_folders(tuned)) == 5
    ended = max(json.loads((folder / "stage.json").read_text())["ended"] for folder in stage_folders(weak).values())
    assert record(tuned)["provenance"]["train_seconds"] >= round(ended, 1) > 0
    assert record(weak)["provenance"]["supervision"] == ["diagnoses"]
    assert record(weak)["scale"]["cameras"][0]["object_size"] == 30

    before, after = (load_file(run / "weights.safetensors") for run in (weak, tuned))
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"context", "neck", "head"}

    plain = train("milca", "cam", settings=settings | {"icam_rounds": 1}, budget=0)
    shared = [name for name, folder in stage_folders(plain).items() if folder == stage_folders(weak)[name]]
    assert shared == ["milca-classifier"]


@pytest.mark.parametrize("diagnose_by", ["classifier", "detector"])
def test_stages_can_be_looked_at_and_predict_scores_samples(diagnose_by, train, root):
    run = train("milca", "run", settings={"diagnose_by": diagnose_by}, budget=0)
    folders = stage_folders(run)
    assert len(json.loads((folders["milca-classifier"] / "cross-validation.json").read_text())["folds"]) == 3
    labels = folders["milca-cam-labels"]
    assert all(any((labels / kind).glob("*.jpg")) for kind in ("cam", "icam", "hard-negatives"))
    coco = COCO(labels / "pseudo-labels.json")
    diagnosis = {field.file_name: field.label for field in open_dataset("thick", root).split("train").fields}
    found = {
        (coco.cats[each["category_id"]]["name"], diagnosis[coco.imgs[each["image_id"]]["file_name"]])
        for each in coco.anns.values()
    }
    assert found == {("parasite", 1), ("artefact", 0)}

    out = malaria_bench.predict(run, data="thick", out="test.json", root=root)
    scores = json.loads(Path("test.json.meta.json").read_text())["sample_scores"]
    samples = {field.sample_id for field in open_dataset("thick", root).split("test").fields}
    expected = (samples, "submitted") if diagnose_by == "classifier" else (set(), "highest detection")
    assert (scores.keys(), malaria_bench.evaluate(out, "thick", root=root)["clinical"]["sample_score"]) == expected


@pytest.mark.parametrize(("recipe", "stage"), [("milca", "bootstrapped-detector"), ("semisl", "student")])
def test_a_run_stopped_in_a_late_stage_resumes_to_the_same_weights(recipe, stage, train, monkeypatch):
    options = {"settings": {"steps": 12, "checkpoint_seconds": 1e-6}, "budget": 25}
    whole, finish_step = train(recipe, "a/run", **options), stages.Stage.finish_step

    def stop_early(self):
        finish_step(self)
        if (self.name, self.step) == (stage, 2):
            raise KeyboardInterrupt

    monkeypatch.setattr(stages.Stage, "finish_step", stop_early)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, "b/run", **options)
    assert weights(train(recipe, "b/run", **options)) == weights(whole)


def test_semisl_labels_exactly_the_photos_outside_the_budget(train, root):
    coco = COCO(train("semisl", "run", budget=25) / "pseudo-labels.json")
    fields = open_dataset("thick", root).split("train").fields
    assert {each["file_name"] for each in coco.imgs.values()} == {
        f.file_name for f in fields if not in_budget(f, 25, 0)
    }


def test_bags_of_tiles_teach_the_same_whether_their_photos_are_kept_or_read_again(train):
    papers = {"bag_pooling": "max", "bag_tile": 32, "steps": 2, "bootstrap_rounds": 0, "icam_rounds": 1}
    runs = [train("milca", f"{mb}/run", settings=papers | {"photo_memory_mb": mb}, budget=0) for mb in (1, 1500)]
    few, all_kept = (stage_folders(run)["milca-classifier"] / "cross-validation.json" for run in runs)
    assert any(fold.get("scores") for fold in json.loads(few.read_text())["folds"])
    assert few.read_text() == all_kept.read_text()


def test_milca_names_what_its_data_lacks(train, root, tmp_path):
    def all_positive(_, raw):
        (raw / "samples.csv").write_text((raw / "samples.csv").read_text().replace(",0", ",1"))

    def two_species(coco, _):
        next(each for each in coco["categories"] if each["name"] == "wbc")["name"] = "vivax"

    with pytest.raises(malaria_bench.InputError, match="lacks a positive or a negative"):
        train("milca", "a", rebuild(root, tmp_path, all_positive, "positive"), budget=0)
    with pytest.raises(malaria_bench.InputError, match="--classes"):
        train("milca", "b", rebuild(root, tmp_path, two_species, "species"), budget=0)


@pytest.mark.parametrize("detector", [name for name in DETECTORS if name != "fast"])
@pytest.mark.parametrize("recipe", ["milca", "semisl"])
def test_any_detector_will_do(recipe, detector, train, root):
    run = train(recipe, "run", settings={"detector": detector, "backbone": "test_resnet"}, budget=25)
    out = malaria_bench.predict(run, data="thick", out="test.json", root=root)
    assert 0 <= malaria_bench.evaluate(out, "thick", root=root)["ap50"] <= 1


@pytest.mark.parametrize(("recipe", "budget", "share"), [("milca", 0, 0.86), ("milca", 25, 1), ("semisl", 25, 1)])
def test_all_stages_together_keep_to_the_time_limit(recipe, budget, share, root, monkeypatch):
    ticks = count()  # a clock that moves whenever it is read
    monkeypatch.setattr(job, "monotonic", lambda: next(ticks))
    settings = {key: value for key, value in SETTINGS[recipe].items() if key != "steps"}
    run = malaria_bench.train(recipe, "thick", "run", budget=budget, max_time=300, settings=settings, root=root)
    assert record(run)["provenance"]["train_seconds"] == pytest.approx(300 * share, abs=15)


def test_milca_learns_to_find_drawn_parasites_from_diagnoses_alone(tmp_path):
    root, settings = tmp_path, {"steps": 400, "batch": 6, "bootstrap_rounds": 1}
    draw_thick_coco(root / "raw", samples=100, fields_per_sample=2, size=256)
    malaria_bench.build("thick", root / "raw", format="coco", root=root)
    run = malaria_bench.train("milca", "thick", "run", budget=0, settings=settings, root=root)
    out = malaria_bench.predict(run, data="thick", out="test.json", root=root)
    assert malaria_bench.evaluate(out, "thick", root=root)["ap_by_iou"]["0.30"] > 0.4
    assert {row["category_id"] for row in json.loads(out.read_text()) if row["score"] > 0.3} == {1}  # no white cell


def test_a_classifier_that_is_sure_of_nothing_still_gives_boxes(train):
    labels = stage_folders(train("milca", "run", settings={"icam_start_score": 1}, budget=0))["milca-cam-labels"]
    assert COCO(labels / "pseudo-labels.json").getAnnIds(catIds=1)


def test_an_abandoned_runs_classifier_does_not_score_the_next(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("malaria_bench.methods.milca.pipeline.label_by_cam", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train("milca", "run", settings={"diagnose_by": "classifier"}, budget=0)
    assert Path("run/classifier.json").exists()
    assert not (train("milca", "run", budget=0) / "classifier.json").exists()


def test_artefacts_do_not_share_the_white_cells_map():
    assert with_decoys(Classes(("parasite", "wbc")), ["artefact"]).groups == [0, 1, 2]
    assert with_decoys(Classes(("parasite",)), ["artefact"]).groups == [0, 1]


@pytest.mark.parametrize("apart", [False, True], ids=["in one dataset", "in a dataset without boxes"])
def test_a_camera_without_boxes_gets_a_size_of_its_own(apart, train, root, tmp_path):
    def enlarge(coco, raw):
        for image in coco["images"][:: 1 if apart else 2]:
            path = raw / "images" / image["file_name"]
            Image.open(path).resize((512, 512)).save(path, quality=95)
            image.update(width=512, height=512, annotated=False)
        boxed = {image["id"] for image in coco["images"] if image.get("annotated", True)}
        coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in boxed]

    data = [rebuild(root, tmp_path, enlarge, name="unboxed"), *["thick"] * apart]
    small, large = record(train("semisl", "run", data))["scale"]["cameras"]
    assert (large["short_side"], large["object_size"]) == (512, pytest.approx(2 * small["object_size"], rel=0.15))
