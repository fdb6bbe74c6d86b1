import os
import pickle
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest

import malaria_bench
from malaria_bench import InputError
from malaria_bench.training.studies.slurm.resources import resources
from tests.reliability.harness import together
from tests.training.quick import QUICK, QUICK_FLAGS, weights
from tests.training.stand_in_slurm import StandInSlurm

PLUGIN = Path(__file__).with_name("staged_method.py")
# `steps` is halved between the stage and the run, and each step is saved.
SETTINGS = QUICK | {"steps": 8, "checkpoint_seconds": 1e-6}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return StandInSlurm(tmp_path / "cluster", monkeypatch)


@pytest.fixture
def study(root):
    """Two runs that share a stage."""
    for name in ("one", "two"):
        Path(f"{name}.toml").write_text('extends = "vanilla"\nmethod = "staged_method"')
    Path("mine.toml").write_text('recipes = ["one.toml", "two.toml"]\ndata = ["thick"]')
    usual = {"root": root, "settings": SETTINGS, "plugins": PLUGIN, "slurm": True}
    return lambda **options: malaria_bench.study("mine.toml", **usual | options)


def assert_same_as_local(outcome, study):
    local = study(slurm=False, jobs=0, out="local", leaderboard="local-board")
    assert (outcome.failures, list(outcome.runs.values())) == ({}, ["done", "done"])
    assert list(map(weights, outcome.runs)) == list(map(weights, local.runs))
    ours, theirs = (each.tables["results-drawn"].filter(regex="^(?!Train).*") for each in (outcome, local))
    assert len(ours) == 2
    assert ours.equals(theirs)


def test_runs_wait_for_their_stage_resume_when_requeued_and_give_the_local_tables(slurm, study):
    assert len(study(dry_run=True).stages) == 1
    sent = study(wait=False)
    assert list(sent.runs.values()) == ["queued", "queued"]
    assert [slurm.needs(job) for job in sent.jobs.values()] == [[], [1], [1]]

    assert slurm.run(1).code == 0
    assert len(list(Path("studies/stages").glob("*/stage.json"))) == 1
    assert not Path("studies/runs").exists()
    Path("warn").touch()
    assert "Reusing" in slurm.run(2).err
    assert slurm.states[2] == "PENDING"
    assert "Resuming own at step 2" in slurm.run(2).err

    assert_same_as_local(study(), study)
    assert study().jobs == {}
    assert list(slurm.states.values()) == ["COMPLETED"] * 3


def test_nothing_is_sent_twice_by_two_commands_at_once_or_a_later_one(slurm, study):
    outcomes = together(*[lambda: study(wait=False)] * 2)
    assert [outcome.code for outcome in outcomes] == [0, 0]
    slurm.set_state(1, "RUNNING")
    assert list(study(wait=False, only={"recipe": "two"}).jobs.values()) == [1, 3]
    assert len(slurm.states) == 3

    # The same run for another leaderboard is another job, which Slurm holds back until the first has ended.
    study(wait=False, only={"recipe": "two"}, leaderboard="other")
    assert slurm.options(4)["job-name"] == slurm.options(3)["job-name"]
    assert slurm.options(4)["dependency"] == "afterok:1,singleton"


def test_a_strangers_job_with_the_same_id_is_left_alone(slurm, study):
    study(wait=False)
    for job in slurm.states:
        (slurm.queue / f"{job}/script").write_text("#SBATCH --job-name=other")
    assert list(study(wait=False).jobs.values()) == [4, 5, 6]
    assert set(slurm.states.values()) == {"PENDING"}


@pytest.mark.parametrize(("mishap", "cause"), [("fail", "ZeroDivisionError: a bug"), ("crash", "as OUT_OF_MEMORY")])
def test_a_failed_stage_fails_its_runs_and_is_sent_again(slurm, study, mishap, cause):
    Path(mishap).touch()
    failures = study().failures
    assert len(failures) == 2
    assert all(why.startswith("its stage source-") and cause in why for why in failures.values())
    assert [slurm.states[job] for job in (2, 3)] == ["CANCELLED"] * 2

    slurm.set_state(3, "PENDING")  # as if Slurm had not yet noticed
    assert list(study(wait=False).jobs.values()) == [4, 5, 6]
    assert (slurm.states[3], slurm.needs(6)) == ("CANCELLED", [4])


def test_a_stage_is_sent_again_only_if_its_folder_has_gone(slurm, study):
    study(wait=False)
    slurm.run(1)
    assert study(dry_run=True).stages == []
    shutil.rmtree("studies/stages")
    assert len(study(dry_run=True).stages) == 1


def test_pickles_are_private_and_none_from_an_earlier_command_is_loaded(slurm, study):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (os.path.abspath("sprung"),)  # noqa: PTH100

    Path("fail").touch()
    study()
    pickles = list(Path("studies").rglob("*.pkl"))
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in pickles} == {0o700}
    for folder in {Path("studies/slurm"), *(path.parent for path in pickles)}:
        for name in (f"{job}_{kind}.pkl" for job in range(1, 7) for kind in ("submitted", "0_result")):
            (folder / name).write_bytes(pickle.dumps(Trap()))
    assert len(study().failures) == 2
    assert not Path("sprung").exists()


def test_the_command_passes_its_options_on_as_text(slurm, cli, root, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    monkeypatch.setenv("SBATCH_PARTITION", "usual")
    Path("mine.toml").write_text('recipes = ["vanilla"]\ndata = ["thick"]')
    text = "it's $(touch sprung); `touch sprung` # --wrap=x"
    options = ["--partition=gpu", "--job-time=1-2", "--cpus=3", "--memory=12gb", "--sbatch=exclusive"]
    options += [f"--sbatch=comment={text}", "--out", text, "--root", root, *QUICK_FLAGS]
    assert "Runs: 1 queued." in cli("study", "mine.toml", "--slurm", "--no-wait", *options).out
    wanted = {"partition": "gpu", "time": "1560", "cpus-per-task": "3", "mem": "12G", "gres": "gpu:1"}
    wanted |= {"exclusive": "", "comment": text, "account": "lab", "requeue": ""}
    assert wanted.items() <= slurm.options(1).items()

    slurm.replace("srun", 'echo "$OMP_NUM_THREADS"; printf "%s\\n" "$@"')
    said = subprocess.check_output(["bash", slurm.queue / "1/script"], text=True).splitlines()
    assert (said[0], Path(said[-1]).parent) == ("3", Path(text, "slurm").resolve())
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("given", "minutes"), [(90, 90), ("4:00:00", 240), ("0:05:01", 6), ("2-0", 2880), ("1-1:30", 1530), ("0-0:9:0", 9)]
)
def test_time_limits_are_read_as_slurm_reads_them(given, minutes):
    assert resources(job_time=given).minutes == minutes


def test_further_options_replace_the_defaults_that_they_would_clash_with(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert resources(gpus=0, sbatch={"mem_per_cpu": "2G", "nice": 0}).parameters == {"mem-per-cpu": "2G", "nice": "0"}
    assert resources(sbatch=["--gpus-per-node=a100:1"]).parameters == {"mem": "32G", "gpus-per-node": "a100:1"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": "gpu\ntouch sprung"}, "cannot"),
        ({"sbatch": ["comment=a\\"]}, "cannot"),
        ({"sbatch": {"x\ntouch sprung": 1}}, "not a long option"),
        ({"sbatch": ["wra=true"]}, "cannot change wrap"),
        ({"sbatch": ["time=5"]}, "Use --job-time"),
        ({"out": "100%jobs"}, "holds '%'"),
        ({"job_time": "4:00"}, "not a time limit"),
        ({"job_time": 2}, "under 5 minutes"),
        ({"memory": "32"}, "with a unit"),
        ({"gpus": 2}, "one device"),
        ({"jobs": 2}, "Slurm decides"),
        ({"slurm": False, "gpus": 0}, "--gpus: is for a cluster"),
        ({"slurm": False, "wait": False}, "--no-wait: is for a cluster"),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(slurm, study, options, message):
    with pytest.raises(InputError, match=message):
        study(**options)
    assert not slurm.states
    assert not Path("studies").exists()


def test_slurms_own_trouble_is_passed_on(slurm, study, monkeypatch):
    with pytest.raises(InputError, match="invalid partition specified"):
        study(partition="absent")
    assert not list(Path("studies/slurm").glob("[!.]*"))
    slurm.replace("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    with pytest.raises(InputError, match="Unable to contact"):
        study()
    assert not slurm.states
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs sbatch"):
        study()


def test_waiting_outlasts_a_controller_that_restarts(slurm, study):
    Path("fail").touch()
    answer = (slurm.programs / "squeue").read_text()
    slurm.replace("squeue", f"echo >> asked; case $(wc -l < asked) in 2|3) exit 1; esac\n{answer}")
    assert len(study().failures) == 2
    assert len(Path("asked").read_text()) == 4


@pytest.mark.skipif("ONE_NODE_SLURM" not in os.environ, reason="needs the Slurm that tests/one-node-slurm starts")
def test_on_real_slurm_a_preempted_run_resumes(study):
    options = {"gpus": 0, "cpus": 1, "sbatch": {"comment": 'it\'s $(touch sprung) # "text"'}}
    Path("stall").touch()
    jobs = study(wait=False, **options).jobs
    deadline = time.monotonic() + 300
    while not Path("stalled").exists():
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert study(wait=False, **options).jobs.items() <= jobs.items()
    subprocess.run(["srun", "--partition=urgent", "true"], check=True, timeout=120)
    listed = subprocess.check_output(["squeue", "--noheader", "--format=%k"], text=True)
    assert set(listed.splitlines()) == {options["sbatch"]["comment"]}
    # A requeued job would otherwise wait two minutes for its old credential to lapse.
    subprocess.run(["scontrol", "update", f"job={list(jobs.values())[1]}", "StartTime=now"], check=True)

    assert_same_as_local(study(**options), study)
    logs = "".join(path.read_text() for path in Path("studies/slurm").glob("*/*_log.out"))
    assert "DUE TO PREEMPTION" in logs
    assert "Resuming own at step 2" in logs
