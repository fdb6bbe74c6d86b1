"""`stored_v1/` holds an entry that the first release made of the stored run. Never regenerate it."""

import shutil
from pathlib import Path

import malaria_bench
from tests.report.worked import snapshot

TESTS = Path(__file__).parents[1]


def test_a_version_1_entry_is_rescored_to_its_own_figures_and_keeps_its_name():
    shutil.copytree(TESTS / "report/stored_v1", "board")
    shutil.copytree(TESTS / "data/stored_v1", "malaria_bench/squares")
    stored = snapshot("board/entries")

    board = malaria_bench.leaderboard("board")
    assert (len(board.rescored), board.unchecked) == (1, [])
    assert snapshot("board/entries") == stored  # a score that differed would have been corrected
    assert "0.500" in board.results()  # the one parasite ranks below one false alarm
    malaria_bench.submit(TESTS / "training/stored_v1/predictions.json", "squares", leaderboard="board")
    assert {path.parent for path in snapshot("board/entries")} == {path.parent for path in stored}
