import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from malaria_bench import load
from malaria_bench.data.store import open_dataset
from malaria_bench.synthetic.m5 import draw_m5
from tests.data.fake_hub import hub as hub


@pytest.fixture(autouse=True)
def build(cli, hub):
    def run(seed):
        shutil.rmtree("raw", ignore_errors=True)
        draw_m5("raw", regions=4, traps=False, seed=seed)
        cli("build", "m5", "--raw", "raw")

    run(seed=0)
    return run


def local_files():
    folder = Path("malaria_bench/m5")
    paths = [folder / "README.md", folder / "manifest.json", *folder.rglob("*.parquet")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def pushed_files(repo):
    return {name: content for name, content in repo.files.items() if name != ".gitattributes"}


def fingerprint(dataset):
    return open_dataset(dataset).split("test").used.fingerprint


def test_a_push_is_one_private_tagged_commit(cli, hub):
    assert f"{hub.address}/datasets/lab/m5" in cli("push", "m5", "--repo", "lab/m5").out
    repo = hub.repos["lab/m5"]
    assert (repo.private, len(repo.commits), repo.tags) == (True, 2, {"1.0.0": repo.head})
    assert pushed_files(repo) == local_files()
    cli("push", "m5", "--repo", "lab/m5")
    assert (len(repo.commits), repo.tags) == (2, {"1.0.0": repo.head})


def test_a_second_push_replaces_shards_and_card_together(cli, hub, build):
    cli("push", "m5", "--repo", "lab/m5")
    repo, earlier = hub.repos["lab/m5"], fingerprint("m5")
    first = repo.head
    repo.commit(repo.files | {"NOTES.md": b"mine"})
    build(seed=1)
    assert first in cli("push", "m5", "--repo", "lab/m5").err
    assert pushed_files(repo) == local_files() | {"NOTES.md": b"mine"}
    assert (len(repo.commits), repo.tags) == (4, {"1.0.0": repo.head})
    assert fingerprint(f"lab/m5@{first}") == earlier != fingerprint("lab/m5@1.0.0") == fingerprint("m5")


def test_a_default_push_sends_nothing_to_a_public_repository(cli, hub):
    hub.create("lab/m5", private=False)
    assert "is public" in cli("push", "m5", "--repo", "lab/m5", code=2).err
    assert (pushed_files(hub.repos["lab/m5"]), hub.blobs) == ({}, {})
    assert not any("preupload" in line or "validate" in line for line in hub.requests)


@pytest.mark.parametrize("exists", [False, True])
def test_public_is_public(cli, hub, exists):
    if exists:
        hub.create("lab/m5", private=True)
    cli("push", "m5", "--repo", "lab/m5", "--public")
    assert not hub.repos["lab/m5"].private


def test_a_repository_that_holds_something_else_is_left_alone(cli, hub):
    other = local_files()["manifest.json"].replace(b'"name": "m5"', b'"name": "iml"')
    hub.create("lab/iml", private=True, files={"manifest.json": other})
    hub.create("lab/notes", private=True, files={"thesis.txt": b"draft"})
    assert "'iml'" in cli("push", "m5", "--repo", "lab/iml", code=2).err
    assert "thesis.txt" in cli("push", "m5", "--repo", "lab/notes", "--public", code=2).err
    assert [(len(repo.commits), repo.private) for repo in hub.repos.values()] == [(1, True)] * 2


@pytest.mark.parametrize("step", ["preupload", "/upload/", "commit", "POST .*/tag/"])
def test_a_failed_push_is_explained_and_the_next_one_finishes(cli, hub, step):
    hub.refuse = step
    assert "403" in cli("push", "m5", "--repo", "lab/m5", code=2).err
    repo, hub.refuse = hub.repos["lab/m5"], None
    assert pushed_files(repo) in ({}, local_files())
    cli("push", "m5", "--repo", "lab/m5")
    assert (pushed_files(repo), repo.tags) == (local_files(), {"1.0.0": repo.head})


def test_pushing_without_a_login_or_to_a_bad_id_says_so(cli, monkeypatch):
    assert "OWNER/NAME" in cli("push", "m5", "--repo", "a/b/c", code=2).err
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in cli("push", "m5", "--repo", "lab/m5", code=2).err


def test_a_hub_id_fetches_only_the_split_that_is_opened_and_then_works_offline(cli, hub, monkeypatch):
    cli("push", "m5", "--repo", "lab/m5")
    local = open_dataset("m5:lcm-400x").split("test")
    remote = open_dataset("lab/m5@1.0.0:lcm-400x").split("test")
    assert (remote.used, list(remote.photos([0]))) == (local.used, list(local.photos([0])))
    assert sum(line.startswith("GET") and line.endswith(".parquet") for line in hub.requests) == 1
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert open_dataset("lab/m5@1.0.0:lcm-400x").split("test").shards == remote.shards
    assert "cannot be reached" in cli("inspect", "lab/m5@1.0.0", code=2).err


def test_commands_take_a_hub_id(cli):
    cli("push", "m5", "--repo", "lab/m5")
    shutil.rmtree("malaria_bench")
    cli("inspect", "lab/m5:lcm-400x")
    cli("export", "lab/m5", "--format", "voc", "--out", "voc")
    assert len(list(Path("voc").rglob("*.xml"))) == 4
    assert len(load("lab/m5:hcm-100x", split="train")) == 2


@pytest.mark.parametrize("name", ["malaria_bench/m6", "raw/m5", "./lab/m5", "m6", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(cli, hub, name):
    assert "is not a built dataset" in cli("inspect", name, code=2).err
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "cause"),
    [("dta/m5", "is not a folder here, and is not on the Hub"), ("lab/m5@9", "revision"), ("lab/m5", "no manifest")],
)
def test_a_wrong_hub_id_names_the_cause(cli, hub, name, cause):
    hub.create("lab/m5", private=True)
    assert cause in cli("inspect", name, code=2).err
