"""The examples of docs/extending.md, through the real command."""

import json
import shutil
from pathlib import Path

import pytest

import malaria_bench
from tests.training.quick import QUICK, QUICK_FLAGS, record, weights

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_users_detector_learns_and_runs_only_when_it_is_named(cli, root, tmp_path):
    plugin = tmp_path / "grid.py"
    plugin.write_text((EXAMPLES / "grid.py").read_text() + "open('ran', 'w').close()\n")
    data = ["--data=thick", f"--root={root}"]
    longer = ["--set=backbone=test_resnet", "--set=steps=200", "--set=learning_rate=0.005", "--budget=75"]
    cli("train", "vanilla", "--plugin=grid.py", "--set=detector=grid", "--out=run", *data, *QUICK_FLAGS, *longer)
    (tmp_path / "ran").unlink()
    shutil.copy(plugin, tmp_path / "run")

    for command in (["predict", "run", "--out=test.json"], ["train", "run/recipe.toml", "--out=again"]):
        refusal = cli(*command, *data, code=2).err
        assert "'grid'" in refusal
        assert "--plugin" in refusal
    assert not (tmp_path / "ran").exists()

    cli("predict", "run", "--plugin=grid.py", "--out=test.json", *data)
    assert json.loads(cli("eval", "test.json", *data, "--json").out)["ap50"] > 0.1


def test_a_users_method_takes_its_own_setting_and_its_run_needs_no_plugin(cli, root, tmp_path):
    data = ["--data=thick", f"--root={root}"]
    train = ["train", EXAMPLES / "steady.toml", "--budget=25", *data, *QUICK_FLAGS]
    assert "--plugin" in cli(*train, "--out=a", code=2).err
    cli(*train, "--out=a", "--plugin", EXAMPLES / "steady.py")
    cli(*train, "--out=b", "--plugin", EXAMPLES / "steady.py", "--set=steadiness=5")
    assert weights(tmp_path / "a") != weights(tmp_path / "b")
    assert record(tmp_path / "a")["provenance"]["method"] == "steady"

    cli("predict", "a", "--out=test.json", *data)
    assert json.loads(cli("eval", "test.json", *data, "--json").out)["ap50"] is not None


def test_a_users_method_trains_a_users_detector_from_python(root):
    plugins = [EXAMPLES / "steady.py", EXAMPLES / "grid.py"]
    settings = QUICK | {"detector": "grid"}
    run = malaria_bench.train(
        EXAMPLES / "steady.toml", "thick", "run", budget=25, settings=settings, root=root, plugins=plugins
    )
    assert "unsteadiness" in (run / "log.jsonl").read_text()
    with pytest.raises(malaria_bench.InputError, match="--plugin"):  # the plug-ins ended with the call
        malaria_bench.predict(run, data="thick", out="test.json", root=root)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("absent.py", None, "not a Python file"),
        ("notes.txt", "", "not a Python file"),
        ("empty.py", "", "neither a detector nor a method"),
        ("fcos.py", "DETECTOR_CLASS = None", "name of one of ours"),
        ("vanilla.py", "SUPERVISION = ()", "name of one of ours"),
    ],
)
def test_a_file_that_is_no_plugin_is_refused(name, text, cause, cli, root):
    if text is not None:
        Path(name).write_text(text)
    arguments = ["vanilla", "--data=thick", "--out=run", f"--root={root}", f"--plugin={name}", *QUICK_FLAGS]
    assert cause in cli("train", *arguments, code=2).err
