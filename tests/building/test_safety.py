"""A build that fails or is killed leaves the earlier dataset whole, and running it again finishes the job."""

import errno
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from malaria_bench import build
from malaria_bench.data.store import open_dataset
from tests.building import made

OWN = ("build", "own", "--raw", "raw", "--format", "coco")
RUN_COMMAND = "from malaria_bench.cli.app import main; main()"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def earlier():
    """A built dataset, whose source has since changed in every split."""
    document = made.coco()
    build("own", "raw", format="coco")
    document["annotations"] = document["annotations"][::3]
    made.rewrite(document)
    return made.contents()


def edit(change):
    def apply():
        document = made.coco()
        change(document)
        made.rewrite(document)

    return apply


def move_boxes(move):
    return edit(lambda document: [row.update(bbox=move(*row["bbox"])) for row in document["annotations"]])


def cut_short(name):
    return lambda: Path(name).write_bytes(Path(name).read_bytes()[:-200])


BAD_INPUT = {
    "raw: does not exist": lambda: shutil.rmtree("raw"),
    "p04_1.jpg: is a damaged image (the file is cut short)": cut_short("raw/images/p04_1.jpg"),
    "p04_1.jpg: is not a readable JPEG": lambda: made.write("raw/images/p04_1.jpg", "<html>404</html>"),
    "1 photos that are not there, such as images/p04_1.jpg": lambda: Path("raw/images/p04_1.jpg").unlink(),
    "annotations.json: is not a COCO annotation file": cut_short("raw/annotations.json"),
    "test.json: is not a COCO annotation file": lambda: made.write("raw/test.json", ""),
    "part.zip: is not a whole zip file": lambda: made.write("raw/part.zip", "PK"),
    "annotations[4] names the image 7": edit(lambda document: document["annotations"][4].update(image_id=7)),
    "annotations[4] names the category 0": edit(lambda document: document["annotations"][4].update(category_id=0)),
    "lists the image id 100 twice": edit(lambda document: document["images"][1].update(id=100)),
    "has the name of another": edit(lambda document: document["images"][1].update(file_name="images/p00_0.jpg")),
    "60 of all 60 are mostly outside": move_boxes(lambda x, y, w, h: [x / 96, y / 64, w / 96, h / 64]),
    "does not fit its boxes": move_boxes(lambda x, y, w, h: [4 * x, 4 * y, 4 * w, 4 * h]),
    "samples.csv, line 2: has the label 'maybe'": lambda: made.write("raw/samples.csv", "sample_id,label\np00,maybe"),
    "line 3: contradicts": lambda: made.write("raw/samples.csv", "sample_id,label\np00,1\np00,0"),
    "samples.csv: lists samples such as 'x'": lambda: made.write("raw/samples.csv", "sample_id,label\nx,1"),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_cause_and_leaves_the_dataset(cli, earlier, message):
    BAD_INPUT[message]()
    assert message in cli(*OWN, code=2).err
    assert made.contents() == earlier


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--classes", "parasit"], "Did you mean 'parasite'?"),
        (["--classes", "wbc=a,wbc=b"], "Name each class once"),
        (["--classes", "wbc=background"], "category 0"),
        (["--white-cells", "leukocyte"], "has no class 'leukocyte'"),
        (["--patient", "("], "is not a regular expression"),
        (["--patient", "^q"], "gives no patient"),
        (["--object-size", "0"], "object_size"),
        (["--version", "a b"], "version"),
        (["--save-as", "../own"], "cannot name a dataset"),
        (["--download"], "cannot be downloaded"),
    ],
)
def test_bad_options_are_refused(cli, options, message):
    made.coco(samples=1)
    assert message in cli(*OWN, *options, code=2).err
    assert not Path("malaria_bench").exists()


@pytest.mark.parametrize("file", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_dataset_is_never_replaced(cli, file):
    made.coco(samples=1)
    made.write(f"malaria_bench/own/{file}", "{}")
    assert "is not a dataset" in cli(*OWN, code=2).err
    assert made.contents() == {file: b"{}"}


def test_a_folder_that_was_only_looked_at_in_the_finder_is_empty(cli):
    made.coco()
    made.write("malaria_bench/own/.DS_Store", "")
    cli(*OWN)
    assert open_dataset("own").split("train").fields


def test_a_rebuild_keeps_the_user_s_own_files(cli, earlier):
    made.write("malaria_bench/own/default/my-scores.parquet", "mine")
    cli(*OWN)
    assert made.contents()["default/my-scores.parquet"] == b"mine"


def test_the_free_disk_is_checked_first(cli, earlier, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert "and the disk has 0.00 GB free" in cli(*OWN, code=2).err
    assert made.contents() == earlier


@posix_only
def test_a_write_that_fails_names_the_file(earlier):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); "
    outcome = made.python(limit + RUN_COMMAND, *OWN)
    assert outcome.returncode == 2
    assert ".parquet: " in outcome.stderr
    assert "free disk space" in outcome.stderr
    assert made.contents() == earlier


@posix_only
def test_a_killed_build_resumes_and_gives_the_same_bytes(cli, earlier):
    kill_at_the_test_split = """
import os, signal
from malaria_bench.building import shards
fit, shards._MOST_WORKERS = shards.fit, 1
shards.fit = lambda row, frames: os.kill(os.getpid(), signal.SIGKILL) if row.raw.split == "test" else fit(row, frames)
"""
    assert made.python(kill_at_the_test_split + RUN_COMMAND, *OWN).returncode == -signal.SIGKILL
    assert made.contents() == earlier
    assert "Resuming: 2 of 3 shards" in cli(*OWN).err
    assert made.contents() == made.contents(build("own", "raw", format="coco", root="fresh"))
    assert not Path("malaria_bench/.building/own").exists()


def test_a_resumed_build_does_not_keep_a_shard_whose_photo_changed(cli, earlier, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("malaria_bench.building.build.install", lambda *_: sys.exit(1))
        cli(*OWN, code=1)
    made.save("raw/images/p00_0.jpg", made.film(seed=99))
    assert "Resuming: 2 of 3 shards" in cli(*OWN).err
    assert made.contents() == made.contents(build("own", "raw", format="coco", root="fresh"))


def test_a_whole_dataset_is_there_wherever_the_last_step_stops(earlier, monkeypatch):
    replace, seen = Path.replace, set()
    for allowed in count():
        calls = count()

        def failing(path, target, allowed=allowed, calls=calls):
            if ".building" not in str(target) and next(calls) == allowed:
                raise OSError(errno.EIO, "stopped")
            return replace(path, target)

        monkeypatch.setattr(Path, "replace", failing)
        try:
            build("own", "raw", format="coco")
            break
        except OSError:
            seen.add(frozenset(len(field.objects) for field in made.fields_of()))
            assert (
                len({len(row["objects"]["bbox"]) for rows in made.stock(streaming=True).values() for row in rows}) == 1
            )
    assert (allowed, seen) == (6, {frozenset([3])})
    assert {len(field.objects) for field in made.fields_of()} == {1}


def test_two_builds_at_once_both_finish():
    made.coco()
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda _: made.python(RUN_COMMAND, *OWN), range(2)))
    assert [outcome.returncode for outcome in outcomes] == [0, 0]
    assert made.contents() == made.contents(build("own", "raw", format="coco", root="fresh"))


def test_a_damaged_shard_and_a_manifest_that_points_outside_are_refused(cli, earlier):
    shard = open_dataset("own").split("test").shards[0]
    cut_short(shard)()
    assert f"{shard}: is missing or damaged" in cli("inspect", "own", code=2).err
    made.write("malaria_bench/own/manifest.json", earlier["manifest.json"].decode().replace("default/", "../"))
    assert "shards[0]" in cli("inspect", "own", code=2).err


def test_a_report_that_the_output_cannot_encode_is_still_printed(monkeypatch):
    made.coco(samples=1)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    outcome = made.python(RUN_COMMAND, *OWN, "--classes", "wbc,parasite")
    assert (outcome.returncode, "2 (parasite)" in outcome.stdout) == (0, True)


def test_a_folder_whose_parent_is_read_only_is_refused_with_the_cause(cli, monkeypatch):
    made.coco(samples=2)
    build("own", "raw", format="coco")
    Path("shared/mine").mkdir(parents=True)
    monkeypatch.setattr("os.access", lambda path, _: Path(path).name != "shared")  # root may write anywhere
    assert "parent folder, which is read-only" in cli("export", "own", "--format=coco", "--out=shared/mine", code=2).err
    cli("export", "own", "--format=coco", "--out=shared/mine/coco")
