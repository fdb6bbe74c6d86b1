"""Waits for the jobs. What became of each is read from the study's own files, and never from submitit's pickles."""

from collections.abc import Iterator, Sequence
from itertools import count
from time import monotonic, sleep

from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note
from malaria_bench.formats.escaping import plain
from malaria_bench.training.studies.slurm.queue import Status, read_queue
from malaria_bench.training.studies.slurm.sending import Sent
from malaria_bench.training.studies.task import Task

LONGEST_PAUSE = 60.0  # seconds, and well under the 300 for which Slurm remembers a job
MOST_SILENCES = 15
FILE_DELAY = 90.0  # a network file system may show what a node wrote a minute late
_USUAL_REASONS = ("None", "BeginTime", "Dependency", "DependencyNeverSatisfied", "Priority", "Resources")


def watch(jobs: Sequence[Sent]) -> Iterator[tuple[Task, str | None]]:
    """Yield each run as it ends, with the reason if it failed. A stage comes before the runs that need it."""
    left, failed, reasons = list(jobs), dict[str, str](), set(_USUAL_REASONS)
    completed: dict[int, float] = {}
    polls = _polls()
    while left:
        queue = next(polls)
        for job in list(left):
            work, status = job.work, job.status(queue)
            if status and not status.ended:
                if status.state == "PENDING" and status.reason not in reasons:
                    reasons.add(status.reason)
                    note(plain(f"Slurm holds job {job.job_id} back: {status.reason}."))
                continue
            failure = None
            if not work.is_done():
                succeeded = status and status.state == "COMPLETED"
                if succeeded and monotonic() - completed.setdefault(job.job_id, monotonic()) < FILE_DELAY:
                    continue
                failure = failed[work.name] = _why(job, status, failed)
            left.remove(job)
            if work.stage:
                note(plain(f"The stage {work.name} " + (f"failed: {failure}" if failure else "is done.")))
            else:
                yield work.task, failure


def _why(job: Sent, status: Status | None, failed: dict[str, str]) -> str:
    if own := job.failure():
        return own
    for stage in job.work.needs:
        if stage in failed:
            return f"its stage {stage} failed: {failed[stage]}"
    ending = f"ended as {status.state}" if status else "left the queue unfinished"
    return f"its job {job.job_id} {ending}" + (f" (the log is {job.log_file})" if job.log_file.exists() else "")


def _polls() -> Iterator[dict[int, Status]]:
    """Ever less often, and through a controller's restart."""
    silences = 0
    for poll in count():
        sleep(min(poll / 2, LONGEST_PAUSE))
        try:
            yield read_queue()
            silences = 0
        except InputError:
            if (silences := silences + 1) == MOST_SILENCES:
                raise
