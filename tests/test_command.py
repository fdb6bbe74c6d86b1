import json
import subprocess
import sys

import pytest

import malaria_bench
from malaria_bench.synthetic.thick_coco import draw_thick_coco

WITHOUT_TORCH = """
import json, sys
from malaria_bench.cli.app import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
sys.exit("torch" in sys.modules)
"""


def test_help_build_and_eval_never_import_torch(tmp_path):
    draw_thick_coco(tmp_path / "raw", samples=10, fields_per_sample=1, size=128)
    (tmp_path / "none.json").write_text("[]")
    commands = [["--help"], ["build", "mine", "--raw=raw", "--format=coco"], ["eval", "none.json", "--data=mine"]]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, json.dumps(commands)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "AP50" in done.stdout


@pytest.mark.parametrize("name", malaria_bench.__all__)
def test_every_public_name_is_there(name):
    assert getattr(malaria_bench, name).__name__ == name


def test_the_demo_ends_on_a_page_of_results_labelled_as_drawn(cli, tmp_path):
    assert cli("demo", "--max-time", 2).out.splitlines()[-1] == "Open demo/leaderboard/index.html"
    board = malaria_bench.leaderboard("demo/leaderboard", root="demo", check=True)
    assert board.problems == board.unchecked == []
    methods = board.tables["results-drawn"]["Method"]
    assert sorted(methods) == ["mean-teacher", "oracle", "registered", "source-only", "vanilla", "vanilla"]
    assert "results-real" not in board.tables
    assert "drawn-thick (drawn)" in (tmp_path / "demo/leaderboard/index.html").read_text()


def test_the_demo_leaves_another_folder_of_that_name_alone(cli, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/slides.txt").write_text("mine")
    assert "is not a demo" in cli("demo", code=2).err
    assert [path.name for path in (tmp_path / "demo").iterdir()] == ["slides.txt"]
