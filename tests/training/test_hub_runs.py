"""Runs on the Hub, through the real client and a stand-in on this machine."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants

import malaria_bench
from malaria_bench.data.store import open_dataset
from tests.data.fake_hub import hub as hub
from tests.training.quick import QUICK, record

pytestmark = pytest.mark.usefixtures("hub")
TINY = QUICK | {"backbone": "test_resnet", "min_score": 0.001}
ALWAYS = {".gitattributes", "README.md", "run.json", "weights.safetensors"}


@pytest.fixture(scope="module")
def runs(root, tmp_path_factory):
    """`plain`, and `weak`, which has a classifier and pseudo-labels."""
    folder = tmp_path_factory.mktemp("runs")
    malaria_bench.train("vanilla", "thick", folder / "plain", settings=TINY, root=root)
    weak = {"icam_start_score": 0, "icam_stop_score": 0, "min_activation": 0, "bootstrap_rounds": 1}
    weak |= {"diagnose_by": "classifier", "bag_backbone": "test_resnet", "box_size": 20}
    malaria_bench.train("milca", "thick", folder / "weak", budget=0, settings=TINY | weak, root=root)
    shutil.copy(next(folder.glob("stages/*/pseudo-labels.json")), folder / "weak")  # where semisl keeps its own
    return folder


@pytest.fixture
def predicted(cli, root):
    """The boxes and the record that `predict` writes."""

    def run(source):
        cli("predict", source, "--data=thick", f"--root={root}", "--out=test.json")
        return [json.loads(Path(name).read_text()) for name in ("test.json", "test.json.meta.json")]

    return run


def edited(runs, change, name="edited"):
    run = shutil.copytree(runs / "plain", Path(name))
    stored = record(run)
    change(stored)
    (run / "run.json").write_text(json.dumps(stored))
    return run


def test_each_revision_predicts_as_its_folder_does(runs, cli, hub, predicted, monkeypatch):
    pushed = cli("push", runs / "weak", "--repo", "lab/model")
    repo = hub.repos["lab/model"]
    first = f"lab/model@{repo.head}"
    assert (pushed.out, repo.private) == (f"{hub.address}/lab/model\n", True)
    assert first in pushed.err
    assert repo.files.keys() == ALWAYS | {"classifier.json", "classifier.safetensors"}

    malaria_bench.push(runs / "plain", "lab/model")
    assert repo.files.keys() == ALWAYS
    plain, weak = predicted(runs / "plain"), predicted(runs / "weak")
    assert plain[0]
    assert predicted("lab/model") == plain != weak == predicted(first)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert predicted("lab/model") == plain


def test_the_card_describes_the_run_and_nothing_names_a_photo_or_a_folder(runs, root, hub):
    malaria_bench.push(runs / "weak", "lab/model")
    files, train = hub.repos["lab/model"].files, open_dataset("thick", root).split("train")
    card = ModelCard(files["README.md"].decode())
    assert card.data.pipeline_tag == "object-detection"
    for fact in ("milca", "diagnoses", "| parasite", train.used.fingerprint, "malaria-bench predict lab/model"):
        assert fact in card.text
    for caution in ("not for clinical use", "drawn or simulated", "no licence is confirmed"):
        assert caution in card.text
    private = [str(runs), str(root), *(field.file_name for field in train.fields)]
    assert private[-1] in (runs / "weak/pseudo-labels.json").read_text()
    assert not [(name, text) for name, content in files.items() for text in private if text.encode() in content]


def test_paths_among_the_settings_stay_here_and_names_stay_text(runs, cli, hub):
    def change(stored):
        stored["provenance"]["method"] = "<b>mine</b> | two"
        stored["provenance"]["settings"] |= {"start": "/home/someone/a.pt", "lists": ["C:\\someone\\b.csv", 3]}

    assert "start holds a path" in cli("push", edited(runs, change), "--repo", "lab/model").err
    files = hub.repos["lab/model"].files
    assert b"someone" not in files["run.json"] + files["README.md"]
    assert rb"| \<b\>mine\</b\> \| two," in files["README.md"]


def test_a_run_goes_public_only_when_asked(runs, cli, hub):
    hub.create("lab/open", private=False)
    assert "is public" in cli("push", runs / "plain", "--repo", "lab/open", code=2).err
    assert not hub.blobs
    cli("push", runs / "plain", "--repo", "lab/new", "--public")
    assert not hub.repos["lab/new"].private
    assert hub.repos["lab/new"].files["weights.safetensors"] == (runs / "plain/weights.safetensors").read_bytes()


@pytest.mark.parametrize("files", [{"model.safetensors": b"theirs"}, {"run.json": b'{"tool": "another"}'}])
def test_another_tools_model_is_left_alone(files, runs, cli, hub):
    hub.create("lab/model", private=True, files=files)
    assert next(iter(files)) in cli("push", runs / "plain", "--repo", "lab/model", code=2).err
    assert len(hub.repos["lab/model"].commits) == 1


def test_what_cannot_be_pushed_is_refused_before_the_hub_is_asked(runs, root, cli, hub):
    edited(runs, lambda stored: stored.update(finished=False), "unfinished")
    edited(runs, lambda stored: stored["provenance"]["settings"].update(backbone="local-dir:/a/b"), "local")
    (edited(runs, lambda _: None, "empty") / "weights.safetensors").unlink()
    edited(runs, lambda _: None, "thick")
    causes = {
        "unfinished": "has not finished",
        "local": "takes its backbone from a folder",
        "empty": "is missing",
        "thick": "both a run and a built dataset",
        runs / "plian": "neither a run nor a built dataset",
    }
    for source, cause in causes.items():
        assert cause in cli("push", source, "--repo", "lab/model", f"--root={root}", code=2).err
    assert not hub.requests
    cli("push", "./thick", "--repo", "lab/run", f"--root={root}")
    cli("push", "malaria_bench/thick", "--repo", "lab/data", f"--root={root}")
    assert ["run.json" in repo.files for repo in hub.repos.values()] == [True, False]


@pytest.mark.parametrize("name", ["runs/plian", "./rnus/plain", "plain", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, cli, hub):
    Path("runs").mkdir()
    assert "is not a run" in cli("predict", name, "--data=thick", "--out=test.json", code=2).err
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "cause"),
    [("rnus/plain", "not a folder here, and is not on the Hub"), ("lab/a@9", "revision"), ("lab/a", "has no run.json")],
)
def test_a_wrong_hub_id_names_the_cause(name, cause, cli, hub):
    hub.create("lab/a", private=True)
    assert cause in cli("predict", name, "--data=thick", "--out=test.json", code=2).err
