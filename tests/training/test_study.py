import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock

import malaria_bench
from malaria_bench import InputError
from malaria_bench.data.store import open_dataset
from malaria_bench.report.entries import read_entry
from tests.training.quick import QUICK, QUICK_FLAGS, rebuild, record, weights

THICK = 'recipes = ["vanilla"]\ndata = ["thick"]\n'
# A method whose seed says how it goes wrong.
FRAGILE = """
import os, signal
from malaria_bench.methods import vanilla

SUPERVISION = ("boxes",)

def train(job):
    print("not a reply")
    with open("processes.txt", "a") as file:
        print(job.seed, os.getpid(), file=file)
    if job.seed == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if job.seed == 2:
        raise ZeroDivisionError("a bug")
    return vanilla.train(job)
"""


def write(text, name="mine.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.fixture
def study(root):
    def run(text, **options):
        return malaria_bench.study(write(text), **{"root": root, "settings": QUICK, "jobs": 0} | options)

    return run


def names(outcome):
    return [folder.name.rpartition("-")[0] for folder in outcome.runs]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("[!.]*") if path.is_file()}


def test_a_grid_gives_the_runs_that_train_gives_and_never_repeats_one(study, quick_train, root):
    text = THICK + 'budgets = [25, 100]\ndraws = [0, 1]\n[[figure]]\nkind = "budget"\nformat = "svg"'
    outcome = study(text)
    assert names(outcome) == [f"vanilla-fast-thick-{run}-s0" for run in ("b25-d0", "b25-d1", "b100-d0")]
    assert weights(list(outcome.runs)[1]) == weights(quick_train(budget=25, draw=1))
    assert outcome.tables["results-drawn"][["Budget", "Runs"]].to_numpy().tolist() == [[100, 1], [25, 2]]
    assert outcome.figures == [Path("studies/figures/mine/budget.svg")]
    board = malaria_bench.leaderboard(root=root, check=True)
    assert (len(board.rescored), board.problems) == (3, [])

    before = stamps("studies/runs") | stamps("leaderboards/entries")
    assert set(study(text).runs.values()) == {"done"}
    assert study(text, only={"budget": 100}).entries == outcome.entries
    another = study(THICK + "budgets = [25]", leaderboard="other")
    assert [entry.parts[0] for entry in another.entries] == ["other"]
    assert stamps("studies/runs") | stamps("leaderboards/entries") == before


def test_a_dry_run_says_how_far_each_run_is_and_what_to_build(study, cli, root):
    (first,) = study(THICK).runs
    more = '[[grid]]\nseeds = [0, 1]\n[[grid]]\ntests = ["thick", "chittagong-2", "m5:lcm-400x"]\nseeds = [2]'
    write(THICK + more, "more.toml")
    before = stamps(".")
    out = cli("study", "more.toml", "--dry-run", "--root", root, *QUICK_FLAGS).out
    assert f"{first.name}  " in out
    assert "Runs: 1 done, 1 to train, 1 lacks data." in out
    assert "`malaria-bench build chittagong-2 --raw DIR --download`" in out
    assert "`malaria-bench build m5 --raw DIR`. Fetch every part" in out
    assert "build m5 --raw DIR" in cli("study", "more.toml", "--root", root, code=2).err
    assert stamps(".") == before


def test_scoring_validation_passes_over_a_test_set_that_has_none(study, root, tmp_path):
    raw = shutil.copytree(root / "raw", "raw")
    Path(raw, "annotations.json").rename(Path(raw, "test.json"))
    external = malaria_bench.build("external", raw, format="coco", root=tmp_path).folder
    assert open_dataset(external).split_names == ["test"]
    outcome = study(THICK + f'tests = ["{external}", "thick"]', split="validation")
    assert [read_entry(entry).tested_on.name for entry in outcome.entries] == ["thick"]


def test_a_run_is_named_by_what_decides_its_weights(study, root, tmp_path):
    def folder(text=THICK, **options):
        (only,) = study(text, dry_run=True, **options).runs
        return only

    usual = folder()
    assert folder(settings=QUICK | {"checkpoint_seconds": 1}) == usual
    assert folder(THICK + "settings = { tile = 96 }") == usual  # --set wins
    assert folder(THICK.replace("thick", "absent"), use={"absent": root / "malaria_bench/thick"}) == usual
    assert folder(settings=QUICK | {"learning_rate": 0.1}) != usual
    assert folder(max_time=5) != usual
    rebuild(root, tmp_path, lambda coco, _: coco.update(annotations=coco["annotations"][::2]))
    assert folder(root=tmp_path) != usual
    fcos = folder(THICK.replace("vanilla", "fcos"))
    assert fcos == folder(THICK + 'settings = { detector = "fcos" }') != usual


def test_part_of_a_grid_and_stand_ins(study, m5_root):
    text = 'recipes = ["vanilla"]\ndata = ["big:hcm-1000x", "big:hcm-400x"]\nseeds = [0, 1, 2]\n'
    text += 'settings = [{ detector = "fcos" }, { detector = "yolov3" }]'
    options = {"root": m5_root, "dry_run": True}
    assert len(study(text, use=["big=m5"], **options).runs) == 12
    only = ["data=big:hcm-400x", "detector = FCOS", "seed=0", "seed=2"]
    outcome = study(text, only=only, use=["big=m5", "big:hcm-400x=m5:lcm-100x"], **options)
    assert names(outcome) == ["vanilla-fcos-m5-lcm-100x-b100-d0-s0", "vanilla-fcos-m5-lcm-100x-b100-d0-s2"]


def test_a_recipe_file_is_found_beside_the_study(root):
    write('extends = "vanilla"', "elsewhere/own.toml")
    path = write(THICK.replace("vanilla", "own.toml"), "elsewhere/mine.toml")
    assert names(malaria_bench.study(path, root=root, dry_run=True)) == ["own-fast-thick-b100-d0-s0"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (THICK + "budget = [5]", {}, "unknown field `budget`"),
        (THICK + "[[grid]]\nseed = [5]", {}, "unknown field `seed`"),
        (THICK + "budgets = [7]", {}, "mine.toml: in its grid 1, 7 is not a stored budget"),
        (THICK + "seeds = []", {}, "seeds"),
        (THICK + "settings = { stepz = 5 }", {}, "Did you mean 'steps'"),
        (THICK + "max_time = -1", {}, "mine.toml: max_time cannot be -1"),
        (THICK + 'targets = ["thick"]', {}, "vanilla takes no `targets`"),
        (THICK + '[[figure]]\nkind = "budgets"', {}, "Did you mean 'budget'"),
        (THICK + '[[figure]]\nkind = "pr"\nname = "../up"', {}, "name"),
        (THICK + '[[figure]]\nkind = "pr"\n[[figure]]\nkind = "pr"', {}, "two figures called pr.pdf"),
        (THICK + f"seeds = {list(range(10_001))}", {}, "more than 10,000 runs"),
        ('recipes = ["vanilla"]', {}, "lacks `recipes` or `data`"),
        (THICK.replace("vanilla", "vanila"), {}, "Did you mean 'vanilla'"),
        (THICK, {"settings": {"tile": 7}}, "--set: tile cannot be 7"),
        (THICK, {"only": ["budget=5"]}, "matches no run"),
        (THICK, {"only": ["recipes=vanilla"]}, "Did you mean 'recipe'"),
        (THICK, {"use": ["thik=iml"]}, "Did you mean 'thick'"),
        (THICK, {"split": "train"}, "Give test or validation"),
        (THICK, {"jobs": -1}, "negative"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_a_bad_study_is_refused_before_anything_is_written(study, text, options, message):
    with pytest.raises(InputError, match=message):
        study(text, **options)
    assert [path.name for path in Path().iterdir()] == ["mine.toml"]


def test_another_runs_entry_is_kept_unless_replacing_is_asked_for(study):
    (entry,) = study(THICK).entries
    stored = json.loads((entry / "entry.json").read_text())
    stored["provenance"]["hardware"] = "another machine"
    (entry / "entry.json").write_text(json.dumps(stored))
    assert "--replace" in "".join(study(THICK).failures.values())
    assert "another machine" in (entry / "entry.json").read_text()
    assert study(THICK, replace=True).entries == [entry]


def test_runs_that_raise_or_crash_are_reported_and_the_rest_are_entered(cli, root):
    write(FRAGILE, "fragile.py")
    write('extends = "vanilla"\nmethod = "fragile"', "own.toml")
    path = write(THICK.replace("vanilla", "own.toml") + "seeds = [1, 0, 3, 2]")
    out = cli("study", path, "--plugin=fragile.py", "--root", root, *QUICK_FLAGS, code=1).out
    failed = [line for line in out.splitlines() if line.startswith("Failed: ")]
    assert len(failed) == 2
    assert "-s1-" in failed[0]
    assert "killed by signal 9" in failed[0]
    assert "ZeroDivisionError: a bug" in failed[1]
    assert "fragile.py" in next(Path("studies/logs").glob("*-s2-*")).read_text()
    assert sorted(path.name[-2:] for path in Path("leaderboards/entries/thick").iterdir()) == ["s0", "s3"]
    process_of = dict(line.split() for line in Path("processes.txt").read_text().splitlines())
    assert process_of["1"] != process_of["0"] == process_of["3"] != str(os.getpid())


def test_a_killed_study_stops_its_worker_and_resumes_to_the_same_weights(study, quick_train, root):
    settings = {"steps": 40, "checkpoint_seconds": 0.2}
    flags = [f"--set={key}={value}" for key, value in (QUICK | settings).items()]
    command = [sys.executable, "-m", "malaria_bench", "study", write(THICK), f"--root={root}", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not list(Path().glob("studies/runs/*/checkpoints/[!.]*.pt")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
        process.stderr.read()  # ends only when the worker, which shares it, has gone too
    assert list(study(THICK, settings=QUICK | settings, dry_run=True).runs.values()) == ["to resume"]
    (run,) = study(THICK, settings=QUICK | settings).runs
    assert weights(run) == weights(quick_train(settings=settings))


def test_jobs_share_the_threads_and_leave_another_studys_run_until_last(study, monkeypatch):
    text = THICK + "seeds = [0, 1, 2]"
    taken, *others = study(text, dry_run=True).runs
    other_study = FileLock(taken / ".study.lock", thread_local=False)
    other_study.acquire()

    def finish_when_waited_for(message):
        if message.startswith("Waiting for"):
            assert not (taken / "run.json").exists()
            other_study.release()

    monkeypatch.setattr("malaria_bench.training.studies.local.note", finish_when_waited_for)
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    outcome = study(text, jobs=2)
    assert not other_study.is_locked
    assert (len(outcome.entries), outcome.failures) == (3, {})
    assert all(", 1 threads" in record(run)["provenance"]["hardware"] for run in (taken, *others))


def test_a_mistyped_value_of_only_is_refused(study):
    with pytest.raises(InputError, match=r"recipe=semsl .* 'semisl'"):
        study('recipes = ["vanilla", "semisl"]\ndata = ["thick"]', only={"recipe": "vanilla,semsl"})
