"""One job's work, a run or a shared stage, and its side on the compute node."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from submitit.helpers import Checkpointable

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_text, write_bytes
from malaria_bench.core.progress import note
from malaria_bench.training.shared import STAGE_FILE, after_stage
from malaria_bench.training.studies.task import Task, carry_out
from malaria_bench.training.studies.worker import guarded

FAILURE_FILE = "failure.txt"


class Work(msgspec.Struct, frozen=True):
    task: Task
    stage: str | None  # one of the task's, to make instead of the run
    needs: tuple[str, ...]  # the stages before it

    @property
    def name(self) -> str:
        return self.stage or self.task.name

    @property
    def pointer(self) -> Path:
        """Names the stage's folder, which depends on the node's hardware."""
        return self.task.place.slurm / f"{self.name}.made"

    def is_done(self) -> bool:
        if not self.stage:
            return self.task.state() == "done"
        with suppress(InputError):
            return (self.task.place.stages / read_text(self.pointer) / STAGE_FILE).is_file()
        return False


def work_for(tasks: Sequence[Task]) -> list[Work]:
    """Each stage comes once, before all that needs it."""
    works: dict[str, Work] = {}
    for task in tasks:
        stages = () if task.state() in ("done", "to score") else task.stages
        for position, stage in enumerate([*stages, None]):
            work = Work(task, stage, stages[:position])
            works.setdefault(work.name, work)
    return list(works.values())


class OnNode(Checkpointable):
    """What submitit calls, and calls again after it has requeued the job. Training resumes from its own checkpoint."""

    def __call__(self, encoded: bytes, folder: str) -> None:
        work = msgspec.json.decode(encoded, type=Work)
        action = partial(_make_stage, work, Path(folder)) if work.stage else partial(carry_out, work.task, wait=True)
        if failure := guarded(action, work.task.place.log_file(work.name)).failure:
            note(failure)
            write_bytes(Path(folder, FAILURE_FILE), failure.encode(errors="replace"))
            sys.exit(1)  # so that Slurm cancels the jobs that need this one


class _StageMadeError(Exception):
    """Leaves the method's `train`."""


def _make_stage(work: Work, folder: Path) -> bool:
    """Train the run in a scratch folder, as far as the end of that stage."""
    passed = []

    def stop_there(stage: Path) -> None:
        passed.append(stage)
        if len(passed) > len(work.needs):
            write_bytes(work.pointer, stage.name.encode())
            raise _StageMadeError

    token = after_stage.set(stop_there)
    try:
        work.task.train_into(folder / "run")
    except _StageMadeError:
        shutil.rmtree(folder / "run")
        return True
    finally:
        after_stage.reset(token)
    raise InputError(work.task.recipe, "its method makes fewer stages than its STAGES lists", "Correct STAGES.")
