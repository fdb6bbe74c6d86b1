"""`build`, `export`, `submit` and `leaderboard`, killed, short of disk, and two at once.

Each is held to the bytes that an undisturbed command leaves, hidden files included.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

import malaria_bench
from malaria_bench.core.files import atomic_file, write_bytes
from malaria_bench.core.folders import staged_entries
from malaria_bench.data.store import open_dataset
from malaria_bench.report.audit import audit
from tests.reliability.harness import (
    EFFORT,
    KILLED,
    command,
    contents,
    die,
    finish,
    kill_moments,
    run,
    small_disk,
    together,
)
from tests.report.worked import HALF, OUTSIDER, PERFECT, build_films, predictions


def build(place):
    return command("build", "films", "--raw", "raw-films", "--format", "coco", "--root", place)


def export(place):
    return command("export", "films", "--format", "yolo", "--out", place / "out")


def submit(place, file="perfect.json", *options):
    return command("submit", file, "--data", "films", *OUTSIDER, "--leaderboard", place, *options)


def replace(place, file="perfect.json"):
    return submit(place, file, "--replace", "--keep-truth")


def leaderboard(place):
    return command("leaderboard", place)


def enter(place, file="half.json", **options):
    statement = {"method": "mine", "trained_on": "films", "supervision": "boxes"}
    malaria_bench.submit(file, "films", leaderboard=place, **statement, **options)


def outdated_board(place):
    enter(place)
    malaria_bench.leaderboard(place)
    enter(place, "perfect.json", replace=True)


def photos(place):
    """Of the dataset there, if any."""
    if not (place / "malaria_bench/films").exists():
        return None
    dataset = open_dataset("films", place)
    return [list(dataset.split(name).photos(range(4))) for name in dataset.split_names]


def scores(place):
    return [(each.entry.scores.ap50, each.faults, each.wrong_scores, each.unchecked) for each in audit(place, None)]


@dataclass
class Job:
    operation: Callable
    finished: Callable  # what a user can rely on in that place: as before the command or as after it, never between
    earlier: Callable = lambda place: None
    kills: int = 4


JOBS = {
    "build": Job(build, photos),
    "rebuild": Job(build, photos, lambda place: build_films(place, "films", seed=1)),
    "export": Job(export, lambda place: contents(place / "out")),
    "export into a folder": Job(export, lambda place: None, lambda place: (place / "out").mkdir(), kills=2),
    "submit": Job(submit, scores),
    "replace": Job(replace, scores, enter),
    "leaderboard": Job(leaderboard, scores, outdated_board, kills=2),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    build_films(folder, "films")
    predictions(HALF, folder / "half.json")
    predictions(PERFECT, folder / "perfect.json")
    return folder


@pytest.fixture(autouse=True)
def _with_inputs(inputs, _own_folder):
    shutil.copytree(inputs, Path(), dirs_exist_ok=True)


def fresh(place):
    return shutil.copytree("before", Path(place))


@pytest.mark.parametrize("name", JOBS)
def test_no_mishap_loses_work_or_leaves_litter_and_running_again_completes_the_job(name):
    job = JOBS[name]
    Path("before").mkdir()
    job.earlier(Path("before"))
    moments = kill_moments(job.operation(fresh("after")), job.kills)
    allowed, wanted = [job.finished(Path(place)) for place in ("before", "after")], contents("after")

    place, codes = fresh("killed"), []
    for moment in moments:
        codes.append(run(job.operation(place), moment).code)
        assert job.finished(place) in allowed
        if EFFORT > 1 or moment is moments[-1]:  # otherwise each try meets what the last one left
            finish(job.operation(place))
            assert contents(place) == wanted
            shutil.rmtree(place)
            fresh(place)
    assert KILLED in codes
    assert set(codes) <= {KILLED, 0}

    with small_disk("disk") as disk:
        place = fresh("disk/place")
        outcomes = []
        for room in range(0, 4096 * EFFORT + 1, 4096):
            outcomes.append(disk.run_with_room(job.operation(place), room))
            assert job.finished(place) in allowed
            assert not list(place.rglob(".partial.*"))
        assert outcomes[0].is_refusal
        assert all(each.code == 0 or (each.is_refusal and "free" in each.err) for each in outcomes), outcomes
        assert [each.code for each in together(job.operation(place), job.operation(place))] == [0, 0]
        assert contents(place) == wanted


def test_rival_replacements_leave_one_whole_entry():
    board = Path("board")
    enter(board)
    rivals = [replace(board, file) for file in ("perfect.json", "half.json") * 2]
    assert [each.code for each in together(*rivals)] == [0] * 4
    ((_, *faults),) = scores(board)
    assert not any(faults)
    assert len(contents(board / "entries")) == 2


def test_of_two_different_exports_into_one_folder_one_is_refused():
    outcomes = together(*(command("export", "films", "--out", "out", "--format", each) for each in ("voc", "yolo")))
    assert sorted(each.code for each in outcomes) == [0, 2]
    assert Path("out/JPEGImages").exists() != Path("out/images").exists()


def test_an_export_that_is_run_again_keeps_what_the_user_added_and_refuses_what_they_edited(cli):
    cli("export", "films", "--out", "out")
    Path("out/images/train/mine.txt").write_text("mine")
    cli("export", "films", "--out", "out")
    Path("out/train.json").write_text("edited")
    assert "an edited one" in cli("export", "films", "--out", "out", code=2).err
    assert {b"mine", b"edited"} <= set(contents("out").values())


def test_killed_writes_of_a_file_do_not_pile_up():
    def killed_midway():
        with atomic_file(Path("place/file")) as scratch:
            scratch.write_bytes(b"half")
            die()

    assert [run(killed_midway).code for _ in range(3)] == [KILLED] * 3
    write_bytes(Path("place/file"), b"whole")
    assert contents("place") == {"file": b"whole"}


@pytest.mark.parametrize("whole", [False, True])
def test_a_folder_that_a_kill_left_half_replaced_is_whole_when_next_looked_at(whole):
    def fill(content):
        with staged_entries(Path("place/out"), whole=whole) as new:
            for name in ("a", "b"):
                (new / name).mkdir()
                (new / name / "file").write_bytes(content)

    fill(b"old")
    seen = set()
    for moment in kill_moments(lambda: fill(b"new"), times=100):
        fill(b"old")
        run(lambda: fill(b"new"), moment)
        with staged_entries(Path("place/out")):
            seen.add(tuple(contents("place/out").values()))
        assert sorted(contents("place")) == ["out/a/file", "out/b/file"]
    assert seen == {(b"old", b"old"), (b"new", b"new")}
