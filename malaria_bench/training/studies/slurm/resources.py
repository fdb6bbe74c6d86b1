"""What each job asks Slurm for."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from malaria_bench.core.errors import InputError

Sbatch = Mapping[str, object] | Sequence[str]

FEWEST_MINUTES = 5  # Slurm's warning comes up to two minutes before the limit
_SET_BY_OPTION = {"partition": "--partition", "time": "--job-time", "cpus-per-task": "--cpus", "mem": "--memory"}
# Finding, ordering and resuming the jobs rests on these.
_OURS = (
    *("array", "chdir", "clusters", "dependency", "error", "job-name", "kill-on-invalid-dep", "no-requeue", "nodes"),
    *("ntasks", "ntasks-per-node", "open-mode", "output", "parsable", "quiet", "signal", "test-only", "wait", "wrap"),
)


@dataclass(frozen=True)
class Resources:
    minutes: int
    cpus: int
    parameters: Mapping[str, str | bool]  # sbatch's long options


def resources(
    partition: str | None = None,
    job_time: str | int = "4:00:00",
    gpus: int = 1,
    cpus: int = 8,
    memory: str = "32G",
    sbatch: Sbatch = (),
) -> Resources:
    if gpus not in (0, 1):
        raise InputError(f"--gpus {gpus}", "a study trains each run on one device", "Give 1, or 0 for the CPU.")
    if cpus < 1:
        raise InputError(f"--cpus {cpus}", "is not a number of cores", "Give 1 or more.")
    if not (size := re.fullmatch(r"(\d+) ?([MGT])(?:I?B)?", str(memory).strip().upper())):
        raise InputError(f"--memory {memory}", "is not a whole number with a unit", "Write it as 32G or 500M.")
    further = _further(sbatch)
    # Sites set these three. Left in the environment, they would beat the options.
    usual = {key: os.environ.get(f"SBATCH_{key.upper()}") for key in ("account", "partition", "qos")}
    usual["partition"] = partition or usual["partition"]
    usual["mem"] = None if any(key.startswith("mem-per-") for key in further) else size[1] + size[2]
    usual["gres"] = "gpu:1" if gpus and not any(key.startswith("gpus") for key in further) else None
    parameters = {key: value for key, value in {**usual, **further}.items() if value}
    for key, value in parameters.items():
        _check_is_text(str(value), f"Slurm's {key} {value!r}")
    return Resources(_minutes(job_time), cpus, parameters)


def check_folder(folder: Path) -> None:
    """Slurm reads the path of a job's log as a pattern."""
    _check_is_text(str(folder), repr(str(folder)), "%")


def _check_is_text(text: str, where: str, also: str = "") -> None:
    """Quoting keeps any other character from meaning something in the script."""
    for character in text:
        if not character.isprintable() or character in "\\" + also:
            raise InputError(where, f"holds {character!r}, which an sbatch script cannot", "Leave it out.")


def _further(sbatch: Sbatch) -> dict[str, str | bool]:
    if not isinstance(sbatch, Mapping):
        parts = [text.partition("=") for text in ([sbatch] if isinstance(sbatch, str) else sbatch)]
        sbatch = {key: value.strip() if equals else True for key, equals, value in parts}
    further: dict[str, str | bool] = {}
    for given, value in sbatch.items():
        key = given.strip().removeprefix("--").replace("_", "-").lower()
        if not re.fullmatch("[a-z][a-z-]+", key):
            raise InputError("--sbatch", f"{given!r} is not a long option of sbatch", "Write, for example, qos=high.")
        for name in (*_SET_BY_OPTION, *_OURS):
            if name.startswith(key):  # sbatch takes abbreviations
                fix = f"Use {_SET_BY_OPTION[name]}." if name in _SET_BY_OPTION else "Leave it out."
                raise InputError("--sbatch", f"cannot change {name}", fix)
        further[key] = value if isinstance(value, bool) else "" if value is None else str(value)
    return further


def _minutes(job_time: str | int) -> int:
    where, fix = f"--job-time {job_time}", "Write minutes, H:MM:SS or D-H[:MM[:SS]]."
    text = str(job_time).strip()
    # Slurm reads `4:00` as four minutes, which is seldom what was meant.
    if not re.fullmatch(r"\d{1,6}(:\d\d?:\d\d?|-\d\d?(:\d\d?){0,2})?", text):
        raise InputError(where, "is not a time limit", fix)
    numbers = map(int, re.split("[-:]", text))
    units = (86400, 3600, 60, 1) if "-" in text else (3600, 60, 1) if ":" in text else (60,)
    minutes = -(-sum(number * unit for number, unit in zip(numbers, units, strict=False)) // 60)
    if minutes < FEWEST_MINUTES:
        raise InputError(where, f"is under {FEWEST_MINUTES} minutes, which leaves no time to train", fix)
    return minutes
