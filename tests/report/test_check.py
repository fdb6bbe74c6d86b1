import json
import shutil
from pathlib import Path

import msgspec
import pytest
from PIL import Image, PngImagePlugin

import malaria_bench
from malaria_bench.core.catalog import SHIPPED
from malaria_bench.report.entries import read_entry, write_record
from tests.report.worked import PERFECT, build_films, own_run, record, snapshot

BOARD = Path("leaderboards")
UNBUILT = ["--root", "elsewhere"]


@pytest.fixture(scope="module")
def _drawn_plots(tmp_path_factory):
    return tmp_path_factory.mktemp("plots")


@pytest.fixture
def entry(films, _drawn_plots):
    """The folder of the one entry in a leaderboard that is up to date. Its plots are drawn only once."""
    folder = malaria_bench.submit(own_run(), "films")
    shutil.copytree(_drawn_plots, BOARD / "plots")
    malaria_bench.leaderboard()
    shutil.copytree(BOARD / "plots", _drawn_plots, dirs_exist_ok=True)
    return folder


def forge(folder, **scores):
    """Edit scores as a cheat who knows of the checksum would, tables and all."""
    stored = read_entry(folder)
    write_record(folder, stored.with_scores(msgspec.structs.replace(stored.scores, **scores)))
    malaria_bench.leaderboard(root="elsewhere")


def test_a_fresh_leaderboard_passes_and_a_check_writes_nothing(cli, entry):
    before = snapshot()
    assert "Re-scored 1 of 1" in cli("leaderboard", "--check", "--strict").out
    assert "0.505" in cli("leaderboard").out
    assert snapshot() == before


def test_entries_without_their_dataset_render_and_are_listed(cli, entry):
    before = snapshot()
    cli("leaderboard", *UNBUILT)
    assert f"{entry}: films is not built here" in cli("leaderboard", "--check", *UNBUILT).out
    cli("leaderboard", "--check", "--strict", *UNBUILT, code=1)
    assert snapshot() == before


def test_a_dataset_is_found_by_fingerprint_not_by_name(cli, entry):
    build_films("renamed", "their-name")
    cli("leaderboard", "--check", "--strict", "--root", "renamed")
    build_films("changed", "films", seed=3)
    assert "with other photos or labels" in cli("leaderboard", "--check", "--root", "changed").out


@pytest.mark.parametrize("name", ["README.md", "index.html", "tables/results-drawn.csv", "tables/results-drawn.tex"])
def test_an_edited_table_fails(cli, entry, name):
    path = BOARD / name
    path.write_bytes(path.read_bytes().replace(b"0.50", b"0.90"))
    before = snapshot()
    assert str(path) in cli("leaderboard", "--check", code=1).out
    assert snapshot() == before
    cli("leaderboard")
    cli("leaderboard", "--check")


def test_a_new_entry_makes_tables_and_plots_stale(cli, entry):
    malaria_bench.submit(own_run(PERFECT, seed=1), "films")
    found = cli("leaderboard", "--check", code=1).out
    assert "README.md" in found
    assert "iou-drawn.png" in found


def test_a_withdrawn_entry_takes_its_files_and_not_the_users(cli, entry):
    shutil.rmtree(entry)
    Image.new("RGB", (4, 4)).save(BOARD / "plots" / "mine.png")
    edited = Path(shutil.copy(BOARD / "tables/results-drawn.tex", BOARD / "tables/results-drawn-edited.tex"))
    assert "belongs to no entry" in cli("leaderboard", "--check", code=1).out
    cli("leaderboard")
    edited.unlink()
    assert [path.name for path in BOARD.glob("plots/*")] == ["mine.png"]
    assert all(path.name.startswith("reported-") for path in BOARD.glob("tables/*"))


@pytest.mark.parametrize("where", [[], UNBUILT])
@pytest.mark.parametrize("edit", [lambda it: it["scores"].update(ap50=0.99), lambda it: it.update(threshold=0.85)])
def test_an_edited_record_fails_anywhere(cli, entry, edit, where):
    edit(edited := record(entry))
    (entry / "entry.json").write_text(json.dumps(edited))
    assert f"Failed: {entry}" in cli("leaderboard", "--check", *where, code=1).out
    assert "edited" in cli("leaderboard", *UNBUILT, code=2).err
    assert "edited" in cli("plot", "iou", code=2).err


def test_a_forged_checksum_fails_where_the_dataset_is_built_and_is_corrected(cli, entry):
    honest = record(entry)
    forge(entry, ap50=0.99)
    assert "ap50 is 0.50495, not 0.99" in cli("leaderboard", "--check", code=1).out
    assert "Corrected" in cli("leaderboard").err
    assert record(entry) == honest
    cli("leaderboard", "--check")


def test_drawn_data_cannot_pass_as_real(cli, entry):
    (entry / "entry.json").write_text(json.dumps(record(entry)).replace("synthetic", "real"))
    assert "origin = synthetic, not real" in cli("leaderboard", "--check", code=1).out


@pytest.mark.parametrize("where", [[], UNBUILT])
def test_changed_or_missing_predictions_fail_anywhere(cli, entry, where):
    (stored,) = entry.glob("*.parquet")
    (better,) = malaria_bench.submit(own_run(PERFECT), "films", leaderboard="scratch").glob("*.parquet")
    shutil.copy(better, stored)
    assert "has changed" in cli("leaderboard", "--check", *where, code=1).out
    stored.unlink()
    assert "is missing" in cli("leaderboard", *where, code=2).err


def test_a_copied_entry_does_not_count_twice(cli, entry):
    shutil.copytree(entry, entry.with_name("copy"))
    assert "is the same run" in cli("leaderboard", code=2).err


def test_another_machines_digits_pixels_and_line_ends_pass(cli, entry):
    for path in BOARD.glob("plots/*.png"):
        with Image.open(path) as image:
            text, smaller = PngImagePlugin.PngInfo(), image.convert("RGB").reduce(2)
            text.add_text("malaria-bench", image.info["malaria-bench"])
        smaller.save(path, pnginfo=text)
    malaria_bench.leaderboard()  # their page holds their pixels
    cli("leaderboard", "--check", "--strict")
    forge(entry, ap50=51 / 101 + 1e-12)
    for path in (entry / "entry.json", BOARD / "README.md", BOARD / "index.html", *BOARD.glob("tables/*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    cli("leaderboard", "--check", "--strict")


def test_kept_labels_let_any_clone_rescore_a_drawn_entry(cli, entry, films):
    cli("submit", "run.json", "--data", "films", "--keep-truth")
    shutil.rmtree(films)
    cli("leaderboard", "--check", "--strict")
    assert not any(b"PNG" in content for content in snapshot(BOARD / "truth").values())
    stored = read_entry(entry)
    write_record(entry, stored.with_scores(msgspec.structs.replace(stored.scores, ap50=0.99)))
    assert "ap50 is 0.50495" in cli("leaderboard", "--check", code=1).out


def test_the_labels_of_one_config_can_be_kept(cli, m5_root):
    Path("none.json").write_text("[]")
    stated = ["--method=mine", "--trained-on=m5", "--supervision=boxes", f"--root={m5_root}"]
    cli("submit", "none.json", "--data=m5:lcm-1000x", "--keep-truth", *stated)
    cli("leaderboard")
    cli("leaderboard", "--check", "--strict")


def test_a_damaged_record_is_named(cli, entry):
    (entry / "entry.json").write_text('<<<<<<< HEAD\n{"format_version": 1}')
    assert str(entry / "entry.json") in cli("leaderboard", code=2).err


def test_someone_elses_readme_is_not_overwritten(cli):
    Path("README.md").write_text("My project")
    assert "not a leaderboard's own" in cli("leaderboard", ".", code=2).err
    assert snapshot(".") == {Path("README.md"): b"My project"}


def test_checking_a_folder_that_is_not_there_is_an_error(cli):
    cli("leaderboard", "typo", "--check", code=2)


def test_the_projects_own_leaderboard_is_current_and_has_an_entry_that_any_clone_rescores():
    board = malaria_bench.leaderboard(SHIPPED / "leaderboards", check=True)
    assert board.problems == []
    assert board.rescored
