import json
from pathlib import Path

import pytest
from pycocotools.coco import COCO
from safetensors.torch import load_file

import malaria_bench
from malaria_bench.data.budgets import in_budget
from malaria_bench.data.store import open_dataset
from malaria_bench.training import stages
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
    assert record(tuned)["provenance"]["train_seconds"] >= record(weak)["provenance"]["train_seconds"] - 0.5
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
    assert scores.keys() == {field.sample_id for field in open_dataset("thick", root).split("test").fields}
    assert malaria_bench.evaluate(out, "thick", root=root)["clinical"]["sample_score"] == "submitted"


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


def test_milca_names_what_its_data_lacks(train, root, tmp_path):
    def all_positive(_, raw):
        (raw / "samples.csv").write_text((raw / "samples.csv").read_text().replace(",0", ",1"))

    def two_species(coco, _):
        next(each for each in coco["categories"] if each["name"] == "wbc")["name"] = "vivax"

    with pytest.raises(malaria_bench.InputError, match="lacks a positive or a negative"):
        train("milca", "a", rebuild(root, tmp_path, all_positive, "positive"), budget=0)
    with pytest.raises(malaria_bench.InputError, match="--classes"):
        train("milca", "b", rebuild(root, tmp_path, two_species, "species"), budget=0)
