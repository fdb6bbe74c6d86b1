"""Runs the contenders of a job in turns, each as a process of its own."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from malaria_bench.core.progress import note
from timing.case import CALL_SECONDS, PRINTED, Case, Job, Script

COMMAND, PYTHON = "command", "Python"
MOST_TURNS = 11
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Timing(NamedTuple):
    seconds: float  # of the whole process
    call_seconds: float  # of its `timed` part, or all of it
    cpu_seconds: float
    megabytes: float


class Comparison(NamedTuple):
    title: str
    inputs: str
    timings: dict[str, Timing]  # medians, under COMMAND, PYTHON and each peer's name
    outcomes: dict[str, str]


def measure_job(job: Job, size: str, inputs: Path, seconds: float, all_peers: bool) -> Iterator[Comparison]:
    # A child's peak memory starts from its parent's, so whatever needs libraries or data is done by a helper.
    with ProcessPoolExecutor(1) as helper:
        description = inputs / "description.txt"
        if not description.exists():
            note(f"Making {inputs}")
            shutil.rmtree(inputs, ignore_errors=True)
            inputs.mkdir(parents=True)
            description.write_text(helper.submit(job.prepare, inputs, job.sizes[size]).result(), "utf-8")
            os.sync()  # or the first contender would share the disk with these writes
        for case in job.cases:
            note(f"Timing {case.title}, {size}")
            timings, outcomes = _take_turns(case, _contenders(case, inputs, all_peers), inputs, seconds, helper)
            yield Comparison(case.title, description.read_text("utf-8"), timings, outcomes)


def _contenders(case: Case, inputs: Path, all_peers: bool) -> dict[str, list[str]]:
    """Each one's arguments to the interpreter."""

    def call(script: Script) -> list[str]:
        code = f"import pathlib, sys, {script.__module__} as job; job.{script.__name__}(pathlib.Path(sys.argv[1]))"
        return ["-c", code, str(inputs)]

    ours = {COMMAND: ["-m", "malaria_bench", *map(str, case.command(inputs))]} if case.command else {}
    scripts = [(PYTHON, case.python), *list(case.peers.items())[: None if all_peers else 1]]
    return ours | {name: call(script) for name, script in scripts if script}


def _take_turns(
    case: Case, contenders: dict[str, list[str]], inputs: Path, seconds: float, helper: Executor
) -> tuple[dict[str, Timing], dict[str, str]]:
    runs, outcomes, deadline = defaultdict(list), {}, time.perf_counter() + seconds
    for _ in range(MOST_TURNS):
        for name, arguments in contenders.items():
            with tempfile.TemporaryDirectory(dir=inputs.parent) as folder:
                if case.before:
                    helper.submit(case.before, inputs, Path(folder)).result()
                runs[name].append(_run(arguments, Path(folder)))
                if name not in outcomes:
                    outcomes[name] = helper.submit(case.outcome, inputs, Path(folder)).result()
        if time.perf_counter() > deadline:
            break
    return {name: Timing(*map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()}, outcomes


def _run(arguments: list[str], folder: Path) -> Timing:
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "datasets-cache")}
    with (folder / PRINTED).open("wb") as printed, tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=printed, stderr=log, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(
                f"{log.read()}\nThat came from: python {' '.join(arguments)}\nIs every peer installed? See --help."
            )
    call = folder / CALL_SECONDS
    return Timing(
        seconds,
        float(call.read_text()) if call.exists() else seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6,
    )
