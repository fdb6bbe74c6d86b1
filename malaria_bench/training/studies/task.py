"""One run from training to entries. A task is plain data, so any process or machine can carry it out."""

from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock, Timeout

from malaria_bench.core.detections import DataUsed, Provenance, Sidecar, read_sidecar
from malaria_bench.core.errors import InputError
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.entries import ENTRY_FILE, Entry, read_entry
from malaria_bench.report.submit import submit
from malaria_bench.training.predict import predict
from malaria_bench.training.run import Run
from malaria_bench.training.studies.grid import Setup
from malaria_bench.training.train import train

State = Literal["done", "to score", "to resume", "to train", "queued", "lacks data"]


class Test(msgspec.Struct, frozen=True):
    data: str
    used: DataUsed | None  # None where the dataset is not built
    object_size: float = 0


class Workplace(msgspec.Struct, frozen=True, kw_only=True):
    """What the tasks of a study share."""

    out: str
    leaderboard: str
    root: str | None
    plugins: tuple[str, ...]
    replace: bool

    @property
    def stages(self) -> Path:
        return Path(self.out, "stages")

    @property
    def slurm(self) -> Path:
        return Path(self.out, "slurm")

    def log_file(self, name: str) -> Path:
        return Path(self.out, "logs", f"{name}.log")


class Task(Setup, frozen=True, kw_only=True):
    name: str  # ends in a hash of all that decides the weights, so equal runs share a folder
    stages: tuple[str, ...]  # that other runs may share, in order
    inputs: dict[str, str] = msgspec.field(default_factory=dict)
    tests: tuple[Test, ...]
    missing: tuple[str, ...]  # datasets that are not built
    place: Workplace

    @property
    def run(self) -> Run:
        return Run(Path(self.place.out, "runs", self.name))

    def train_into(self, folder: Path) -> None:
        setup, place = {name: getattr(self, name) for name in Setup.__struct_fields__}, self.place
        train(**setup, out=folder, root=place.root, stages=place.stages, plugins=place.plugins)

    def submission(self, used: DataUsed) -> Path:
        name = f"{for_file_name(used.name)}-{used.split}-{used.fingerprint[:8]}"
        return self.run.folder / "predictions" / f"{name}.parquet"

    def predicted(self, test: Test) -> Provenance | None:
        """The record of the run's submission for that test, unless the test set's object size has changed since."""
        sidecar = read_sidecar(self.submission(test.used)) if test.used else Sidecar()
        return sidecar.provenance if sidecar.object_size in (None, test.object_size) else None

    def entry(self, test: Test) -> Path | None:
        """The folder of this very run's entry, if the leaderboard has it."""
        if not (test.used and (provenance := self.predicted(test))):
            return None
        folder = Path(self.place.leaderboard, "entries", Entry(provenance=provenance, tested_on=test.used).name)
        return folder if (folder / ENTRY_FILE).is_file() and read_entry(folder).provenance == provenance else None

    def state(self) -> State:
        if self.missing:
            return "lacks data"
        try:
            self.run.check_inputs(self.inputs)
            if all(map(self.entry, self.tests)):
                return "done"
            return "to score" if self.run.read().finished else "to resume"
        except InputError:  # no run yet, or a damaged one, which then fails alone and says why
            return "to train"


def carry_out(task: Task, *, wait: bool) -> bool:
    """Do whatever is left. Without `wait`, return False at once if another process is doing it."""
    try:
        held = FileLock(task.run.folder / ".study.lock").acquire(timeout=-1 if wait else 0)
    except Timeout:
        return False
    with held:
        task.run.check_inputs(task.inputs)
        for test in task.tests:
            if test.used and not task.entry(test):
                _enter(task, test, test.used)
    return True


def _enter(task: Task, test: Test, used: DataUsed) -> None:
    place, data, submission = task.place, test.data, task.submission(used)
    if not (submission.exists() and task.predicted(test)):
        if not (task.run.weights_file.exists() and task.run.read().finished):
            task.train_into(task.run.folder)
        task.run.tidy()  # after a kill at the very end of training
        predict(task.run.folder, data=data, split=used.split, out=submission, root=place.root, plugins=place.plugins)
    submit(submission, data, leaderboard=place.leaderboard, root=place.root, replace=place.replace)
