"""What Slurm says of this user's jobs. `squeue` needs no accounting database, which `sacct` does."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from malaria_bench.core.errors import InputError

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class Status(NamedTuple):
    state: str
    reason: str
    name: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def check_slurm_is_here() -> None:
    for program in ("sbatch", "squeue", "srun"):
        if not shutil.which(program):
            raise InputError("--slurm", f"needs {program}, which is not on the PATH", "Run this on a login node.")


def read_queue() -> dict[int, Status]:
    """By job id. Slurm forgets a job some minutes after it ends."""
    listing = _ask("squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%r|%j")
    rows = re.findall(r"^(\d+)\|(\w+)\|([^|\n]*)\|(.*)$", listing, re.MULTILINE)
    return {int(job_id): Status(*rest) for job_id, *rest in rows}


def cancel(job_id: int) -> None:
    _ask("scancel", "--quiet", str(job_id))


def _ask(*command: str) -> str:
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    reply = subprocess.run(command, capture_output=True, text=True, errors="replace", env=unfiltered, check=False)
    if reply.returncode:
        fix = "Jobs that were sent go on. Run the same command again when Slurm answers."
        raise InputError(command[0], f"failed ({' '.join(reply.stderr.split())})", fix)
    return reply.stdout
