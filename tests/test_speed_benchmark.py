import re
import subprocess
import sys
from pathlib import Path

SPEED = Path(__file__).parents[1] / "benchmarks" / "speed.py"


def test_a_job_is_run_beside_its_peer_on_inputs_that_are_made_once(tmp_path):
    command = [sys.executable, SPEED, "transfer", "--size", "small", "--seconds", "0", "--folder", tmp_path]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))

    assert ("Making" in first.stderr, "Making" in second.stderr) == (True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["transfer-small"]
    header, _, *lines = ([cell.strip() for cell in line.split("|")] for line in second.stdout.splitlines()[2:])
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert [row["Through"] for row in rows] == ["command", "call"]
    for row in rows:
        ours, peers = map(float, re.findall(r"([\d.]+) px off", row["Result, ours / peer's"]))
        assert max(ours, peers) < 1
