"""A study that is killed, runs out of disk or has a rival loses nothing, and the same command completes it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import malaria_bench
import malaria_bench.methods.vanilla  # these two before any fork
import malaria_bench.training.studies.study
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from tests.reliability.harness import KILLED, command, contents, finish, kill_moments, run, small_disk, together
from tests.training.quick import QUICK_FLAGS

RUN_FILES = ("weights.safetensors", ".parquet")


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    """A way to run one study into any folder, and moments at which to kill it. `whole` has seen no mishap."""
    folder = tmp_path_factory.mktemp("study")
    draw_thick_coco(folder / "raw", samples=10, fields_per_sample=1, size=256)
    malaria_bench.build("thick", folder / "raw", format="coco", root=folder)
    (folder / "mine.toml").write_text('recipes = ["vanilla"]\ndata = ["thick"]\nseeds = [0, 1]')

    def study(into):
        places = [f"--root={folder}", f"--out={into}/studies", f"--leaderboard={into}/board"]
        return command("study", folder / "mine.toml", *places, *QUICK_FLAGS, "--set=min_score=0.05", "--jobs=0")

    moments = kill_moments(study(folder / "whole"), times=3)
    return study, moments, results(folder / "whole")


def results(folder):
    """The weights, predictions and scores. Records also hold times, which differ."""
    (table,) = Path(folder).glob("board/tables/results-*.csv")
    scores = pd.read_csv(table).filter(regex="AP|Runs").to_csv()
    return {name: content for name, content in contents(folder).items() if name.endswith(RUN_FILES)}, scores


def finished(folder):
    """When each finished run's weights, and each entry, were written."""
    runs = [
        path.parent for path in Path(folder).glob("studies/runs/*/run.json") if '"finished": true' in path.read_text()
    ]
    files = [*(run / "weights.safetensors" for run in runs), *Path(folder).glob("board/entries/*/[!.]*/entry.json")]
    return {path: path.stat().st_mtime_ns for path in files}


def test_killed_at_any_moment(setting):
    study, moments, whole = setting
    codes = []
    for moment in moments:
        codes.append(run(study("here"), moment).code)
        before = finished("here")
        finish(study("here"))
        assert before.items() <= finished("here").items()
        assert results("here") == whole
        shutil.rmtree("here")
    assert KILLED in codes


def test_a_full_disk(setting):
    study, _, whole = setting
    one_run = max(map(len, whole[0].values()))
    with small_disk("disk", megabytes=256) as disk:
        for room in (0, one_run // 2):
            outcome = disk.run_with_room(study("disk"), room)
            assert outcome.code in (1, 2)
            assert "Traceback" not in outcome.err
            assert any(cause in outcome.out + outcome.err for cause in ("No space left", "File too large"))
        finish(study("disk"))
        before = finished("disk")
        disk.run_with_room(study("disk"), 0)
        assert finished("disk") == before
        assert results("disk") == whole


def test_two_at_once_train_each_run_once(setting):
    study, _, whole = setting
    outcomes = together(study("here"), study("here"))
    assert [outcome.code for outcome in outcomes] == [0, 0]
    assert all("Runs: 2 done." in outcome.out for outcome in outcomes)
    assert sum(outcome.err.count("Training detector") for outcome in outcomes) == 2
    assert results("here") == whole
