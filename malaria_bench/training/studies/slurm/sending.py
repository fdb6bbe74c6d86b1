"""Sends out the jobs that are neither done nor in the queue."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

import msgspec
from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.helpers import clean_env

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_json, write_json
from malaria_bench.core.locks import exclusive
from malaria_bench.core.progress import note, track
from malaria_bench.formats.escaping import plain
from malaria_bench.report.entries import digest
from malaria_bench.training.studies.slurm.queue import Status, cancel, check_slurm_is_here, read_queue
from malaria_bench.training.studies.slurm.resources import Resources
from malaria_bench.training.studies.slurm.work import FAILURE_FILE, OnNode, Work
from malaria_bench.training.studies.worker import THREAD_VARIABLES

MOST_TIMEOUTS = 20  # a step with no checkpoint that outlasts the limit must not be requeued for ever
WARNING_SECONDS = 60


class _Receipt(msgspec.Struct, frozen=True):
    job_id: int
    folder: Annotated[str, msgspec.Meta(pattern=r"^\w[\w-]*\Z")]
    after: frozenset[int]


class Sent(msgspec.Struct, frozen=True):
    work: Work
    job_id: int
    folder: Path

    @property
    def log_file(self) -> Path:
        return self.folder / f"{self.job_id}_0_log.out"

    def status(self, queue: Mapping[int, Status]) -> Status | None:
        """Slurm uses ids again, so the name must match too."""
        status = queue.get(self.job_id)
        return status if status and status.name == _job_name(self.work) else None

    def failure(self) -> str | None:
        with suppress(OSError):
            return (self.folder / FAILURE_FILE).read_text(encoding="utf-8", errors="replace")
        return None


def send(works: Sequence[Work], resources: Resources, home: Path) -> list[Sent]:
    """The job of each work that is left, whether it was sent now or earlier."""
    check_slurm_is_here()
    home.mkdir(parents=True, exist_ok=True)
    jobs: dict[str, Sent] = {}
    with exclusive(home / ".lock", "Waiting for another command that is sending jobs."):
        queue = read_queue()  # first, so that a job which ends meanwhile is found in one place or the other
        for work in track(works, "Sending jobs"):
            if not work.is_done():
                after = frozenset(jobs[name].job_id for name in work.needs if name in jobs)
                jobs[work.name] = _queued(work, after, queue, home) or _submit(work, after, resources, home)
    earlier = sum(job.status(queue) is not None for job in jobs.values())
    note(f"Sent {len(jobs) - earlier} jobs to Slurm, and found {earlier} in its queue. Their logs are in {home}.")
    return list(jobs.values())


def _job_name(work: Work) -> str:
    return f"{work.name}-{digest(str(Path(work.task.place.out).resolve()))[:6]}"


def _receipt_file(work: Work, home: Path) -> Path:
    """Another command may want the same run scored on other data, or entered elsewhere."""
    place = work.task.place
    wanted = [[test.used for test in work.task.tests], str(Path(place.leaderboard).resolve()), place.replace]
    return home / f"{work.name}-{digest(None if work.stage else wanted)[:6]}.json"


def _queued(work: Work, after: frozenset[int], queue: Mapping[int, Status], home: Path) -> Sent | None:
    try:
        receipt = read_json(_receipt_file(work, home), _Receipt)
    except InputError:
        return None
    job = Sent(work, receipt.job_id, home / receipt.folder)
    status = job.status(queue)
    if not status or status.ended:
        if failure := job.failure():
            note(plain(f"{work.name} is sent again. Last time it failed: {failure}"))
        return None
    if status.state == "PENDING" and not after <= receipt.after:  # it waits for a stage's job that has failed
        cancel(job.job_id)
        return None
    return job


def _submit(work: Work, after: frozenset[int], resources: Resources, home: Path) -> Sent:
    # A job unpickles what submitit writes for it, so that goes in a new folder that only this user can enter.
    folder = Path(mkdtemp(prefix=f"{work.name}-", dir=home)).resolve()
    executor = SlurmExecutor(folder, max_num_timeout=MOST_TIMEOUTS, python=f"{shlex.quote(sys.executable)} -P")
    executor.update_parameters(
        job_name=_job_name(work),
        # `singleton` holds it back while any other job has this run, instead of leaving a GPU to wait for the lock.
        dependency=",".join([*(f"afterok:{job_id}" for job_id in sorted(after)), "singleton"]),
        time=resources.minutes,
        cpus_per_task=resources.cpus,
        ntasks_per_node=1,
        srun_args=[f"--cpus-per-task={resources.cpus}", "--export=ALL"],
        setup=[f"export {name}={resources.cpus}" for name in THREAD_VARIABLES],
        signal_delay_s=WARNING_SECONDS,
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={**resources.parameters, "requeue": True, "kill-on-invalid-dep": "yes"},
    )
    where_slurm_is = {key: value for key, value in os.environ.items() if key.startswith("SLURM_CONF")}
    try:
        with clean_env():  # this command may itself be in a job
            os.environ.update(where_slurm_is)
            job_id = int(executor.submit(OnNode(), msgspec.json.encode(work), str(folder)).job_id)
    except (FailedJobError, FailedSubmissionError) as error:
        shutil.rmtree(folder)
        fix = "Check --partition, --gpus, --cpus, --memory and --sbatch. Jobs that were sent go on, and are sent once."
        raise InputError("sbatch", f"refused {work.name} ({' '.join(str(error).split())})", fix) from error
    write_json(_receipt_file(work, home), _Receipt(job_id, folder.name, after))
    return Sent(work, job_id, folder)
