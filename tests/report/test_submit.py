import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import malaria_bench
from malaria_bench.core.errors import InputError
from malaria_bench.report import entries
from malaria_bench.report.audit import audit
from malaria_bench.scoring.evaluate import open_truth
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from tests.report import made_up
from tests.report.worked import HALF, OUTSIDER, PERFECT, build_films, own_run, predictions, record, snapshot

pytestmark = pytest.mark.usefixtures("films")


def test_an_outsiders_entry_holds_the_scores_worked_by_hand(cli):
    stated = ["--budget", 25, "--draw", 2, "--seed", 7, "--set", "rate=0.1", "--max-time", 60]
    folder = Path(cli("submit", predictions(), "--data", "films", *OUTSIDER, *stated).out.strip())
    entry = record(folder)
    assert folder.parts[:3] == ("leaderboards", "entries", "films")
    assert [entry["scores"][key] for key in ("ap50", "count_r2", "sample_auc")] == pytest.approx(
        [51 / 101, -0.5, 1 / 3]
    )
    assert entry["scores"]["counts"] == [[0, 1, 1], [1, 0, 2], [2, 2, 1]]
    assert [entry["provenance"][key] for key in ("budget", "draw", "seed")] == [25, 2, 7]
    assert entry["provenance"]["settings"] == {"rate": 0.1, "max_time": 60}
    (stored,) = folder.glob("*.parquet")
    assert pq.read_table(stored).to_pylist() == HALF
    assert pq.read_metadata(stored).row_group(0).column(0).compression == "ZSTD"


def test_our_own_run_needs_only_the_data_and_keeps_its_threshold(cli):
    entry = record(cli("submit", own_run(), "--data", "films").out.strip())
    report = malaria_bench.evaluate("run.json", "films")
    assert (entry["threshold"], entry["threshold_fitted_on"][0]["split"]) == (0.8, "validation")
    assert entry["scores"]["count_r2"] == report["count"]["r2"] == 0  # the false alarm is under 0.8
    assert [entry["scores"]["ap50_low"], entry["scores"]["ap50_high"]] == report["intervals"]["ap50"]


def test_one_score_per_sample_gets_an_auc_and_no_rank():
    Path("scores.csv").write_text("sample_id,score\np1,0.9\np2,0.8\np3,0.1\np4,0.2\n")
    malaria_bench.submit("scores.csv", "films", method="bag", extra_data="our clinic", supervision="diagnoses")
    board = malaria_bench.leaderboard()
    (row,) = board.tables["results-drawn"].dropna(axis=1).to_dict("records")
    assert (row["Sample AUC"], row["Trained on"]) == (pytest.approx(2 / 3), "our clinic")
    assert not {"AP50", "Rank"} & set(row)
    assert len(board.rescored) == 1


def test_the_same_boxes_again_change_nothing_and_other_boxes_need_replace(cli):
    cli("submit", predictions(), "--data", "films", *OUTSIDER)
    before = snapshot()
    cli("submit", predictions(HALF[::-1]), "--data", "films", *OUTSIDER)
    assert "--replace" in cli("submit", predictions(PERFECT), "--data", "films", *OUTSIDER, code=2).err
    assert snapshot() == before
    folder = cli("submit", predictions(PERFECT), "--data", "films", *OUTSIDER, "--replace").out.strip()
    assert record(folder)["scores"]["ap50"] == 1
    assert len(snapshot()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs --method and --supervision and --trained-on"),
        ([*OUTSIDER, "--budget", 7], "7 is not a stored budget"),
        ([*OUTSIDER, "--draw", 3], "3 is not a stored draw"),
        ([*OUTSIDER, "--budget", 5, "--threshold", 0.3], "no labels to fit one on"),
        ([*OUTSIDER, "--method", "two\nlines\x1b[2J"], "not a name of one line"),
        ([*OUTSIDER, "--method", "x" * 81], "1 to 80 characters"),
        ([*OUTSIDER, "--max-time", -1], "time limit"),
        ([*OUTSIDER, "--hardware", "not UTF-8: \udcff"], "cannot be recorded"),
        ([*OUTSIDER, "--set", "rate"], "KEY=VALUE"),
        ([*OUTSIDER, "--trained-on", "unbuilt"], "is not a built dataset"),
        ([*OUTSIDER, "--split", "validation"], "is not in the validation split"),
        ([*OUTSIDER, "--data", "truth.json"], "has no fingerprint"),
    ],
)
def test_bad_statements_are_refused(cli, options, message):
    error = cli("submit", predictions(), "--data", "films", *options, code=2).err
    assert message in error
    assert "\x1b" not in error
    assert not snapshot()


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        ({}, ["--data", "other"], "was predicted on the test split of films"),
        ({}, ["--budget", 5], "recorded its own budget"),
        ({}, ["--trained-on", "other"], "recorded its own trained on"),
        ({"trained_on": "test"}, [], "trained on the test split"),
        ({"budget": 5}, [], "no labels to fit one on"),
    ],
)
def test_a_run_that_does_not_match_is_refused(cli, run, options, message):
    assert message in cli("submit", own_run(**run), "--data", "films", *options, code=2).err
    assert not snapshot()


def test_a_dataset_rebuilt_since_predicting_is_refused(cli):
    run = own_run()
    build_films(".", "films", seed=2)
    assert "predict again" in cli("submit", run, "--data", "films", code=2).err


def test_real_labels_are_never_kept(cli):
    build_films(".", "films", origin="real")
    assert "not ours" in cli("submit", predictions(), "--data", "films", *OUTSIDER, "--keep-truth", code=2).err


@pytest.mark.parametrize("replacing", [False, True])
def test_a_full_disk_leaves_what_was_there(cli, monkeypatch, replacing):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if replacing:
        cli("submit", predictions(), "--data", "films", *OUTSIDER)
    before = snapshot()
    monkeypatch.setattr(entries, "write_record", fail)
    cli("submit", predictions(PERFECT), "--data", "films", *OUTSIDER, "--replace", code=2)
    assert before.items() <= snapshot().items()
    assert len(list(entries.read_entries(Path("leaderboards")))) == replacing


@pytest.mark.parametrize("replacing", [False, True])
def test_a_kill_at_any_step_leaves_the_old_entry_or_the_new_and_a_second_try_finishes(cli, monkeypatch, replacing):
    def enter(rows, folder):
        cli("submit", predictions(rows), "--data", "films", *OUTSIDER, "--replace", "--leaderboard", folder)

    def visible(folder):
        files = {path.relative_to(folder): content for path, content in snapshot(folder).items()}
        return {path: content for path, content in files.items() if not any(part[0] == "." for part in path.parts)}

    def watched(step):
        def run(*arguments, **options):
            result = step(*arguments, **options)
            left.append(shutil.copytree("board", Path(f"killed-{len(left)}")))  # a kill runs no clean-up
            return result

        return run

    left = []
    Path("board").mkdir()
    if replacing:
        enter(HALF, "board")
    with monkeypatch.context() as patch:
        for name in ("write_bytes", "replace", "rename", "unlink"):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        enter(PERFECT, "board")

    seen = set()
    for folder in left:
        audits = audit(folder, None)
        assert not any(each.faults or each.wrong_scores or each.unchecked for each in audits)
        seen.add(tuple(round(each.entry.scores.ap50, 1) for each in audits))
        enter(PERFECT, folder)
        assert visible(folder) == visible("board")
    assert seen == {(0.5,) if replacing else (), (1,)}


def test_a_bad_detector_that_names_its_classes_is_entered_though_its_stored_ids_look_off_by_one():
    draw_thick_coco(Path("raw"), samples=10, fields_per_sample=6, size=320, seed=0)
    malaria_bench.build("thick", "raw", format="coco")
    truth = open_truth("thick")
    white = truth.objects.where(truth.is_white_cell[truth.objects.categories])
    boxes = zip(truth.image_ids[white.rows].tolist(), white.boxes.tolist(), strict=True)
    rows = [{"image_id": image, "category_id": 1, "bbox": box, "score": 0.9} for image, box in boxes]
    with pytest.raises(InputError, match="off by one"):
        malaria_bench.evaluate(predictions(rows), "thick")
    named = predictions([each | {"category_id": "parasite"} for each in rows])
    folder = malaria_bench.submit(named, "thick", method="blobs", trained_on="thick", supervision="boxes")
    assert record(folder)["scores"]["ap50"] == 0


def test_of_rivals_at_once_exactly_one_is_stored():
    def enter(place):
        entry = made_up.entry(hardware=str(place), settings={})
        try:
            return entries.add_entry(Path("board"), entry, made_up.PREDICTIONS, replace=False), str(place)
        except InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        ((folder, winner),) = filter(None, pool.map(enter, range(8)))
    assert record(folder)["provenance"]["hardware"] == winner
    assert len(snapshot("board")) == 2


def test_an_entry_from_a_later_release_asks_for_an_upgrade(cli):
    folder = malaria_bench.submit(own_run(), "films")
    (folder / "entry.json").write_text(json.dumps(record(folder) | {"format_version": 2}))
    assert "Upgrade" in cli("leaderboard", code=2).err


def test_numpy_s_numbers_can_be_stated():
    stated = {"method": "mine", "trained_on": "films", "supervision": "boxes", "settings": {"rate": np.float32(0.5)}}
    entry = record(malaria_bench.submit(predictions(), "films", budget=np.int64(25), seed=np.int8(7), **stated))
    assert [entry["provenance"][key] for key in ("budget", "seed", "settings")] == [25, 7, {"rate": 0.5}]


def test_entries_are_compared_at_their_own_thresholds():
    a, b = (malaria_bench.submit(own_run(threshold=cut, seed=seed), "films") for seed, cut in enumerate((0.85, 0.1)))
    stored = [record(each)["scores"]["count_r2"] for each in (a, b)]
    compared = malaria_bench.compare(a, *b.glob("*.parquet"), "films")["count.r2"]
    assert [compared["a"], compared["b"]] == pytest.approx(stored)
    assert stored[0] != stored[1]
    with pytest.raises(malaria_bench.InputError, match="was scored on the test split"):
        malaria_bench.compare(a, b, "films", split="validation")


def test_giving_a_forgotten_seed_does_not_make_a_second_run(cli):
    cli("submit", predictions(), "--data=films", *OUTSIDER)
    assert "already" in cli("submit", predictions(), "--data=films", *OUTSIDER, "--seed=0", code=2).err
