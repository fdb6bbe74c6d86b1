"""Stages whose output many runs need: each is made once, in a folder named by all that it depends on."""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from malaria_bench.core.files import read_stored, write_json
from malaria_bench.core.progress import note
from malaria_bench.core.ranks import here
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader
from malaria_bench.training.run import Run

STAGE_VERSION = 1
STAGE_FILE = "stage.json"
# Is told each finished stage's folder. A cluster job that is to make one stage stops the run from there.
after_stage: ContextVar[Callable[[Path], None]] = ContextVar("after_stage", default=lambda _: None)


class StageRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = STAGE_VERSION
    depends_on: dict[str, Any]
    ended: float  # seconds into the run that made it


def shared_stage(job: Job, name: str, make: Callable[[Job], None], reads: Callable[[str], bool], **more: Any) -> Path:
    """The folder that `make` has filled, now or for an earlier run. Either way, this run is charged its time.

    `make` gets a job whose `run.folder` is that folder. `reads` says whether the setting of a name shapes its output,
    and `more` holds whatever else does, beyond the job's photos and boxes, seed, scale, length and hardware.
    """
    key = _key(job, reads) | more
    stage = Run(job.stages / f"{name}-{hashlib.sha256(msgspec.json.encode(key, order='sorted')).hexdigest()[:12]}")
    with job.clock.paused():
        held = FileLock(stage.folder / ".lock").acquire() if here().leads else nullcontext()
    with held:
        if (ended := _ended(stage)) is not None:
            note(f"Reusing {stage.folder}.")
            job.clock.set(max(job.clock.seconds, ended))
        else:
            job.clock.agreed()  # the others' clocks ran on while the leader waited
            # The whole time limit, since runs that fit a threshold and runs that do not must share the stage.
            make(replace(job, run=stage, time_limit=job.settings.max_time))
            on_leader(write_json)(stage.folder / STAGE_FILE, StageRecord(depends_on=key, ended=job.clock.seconds))
        on_leader(stage.tidy)()
    job.log(stage=name, folder=stage.folder.name)
    job.clock.agreed()
    after_stage.get()(stage.folder)
    return stage.folder


def _key(job: Job, reads: Callable[[str], bool]) -> dict[str, Any]:
    run, settings = job.provenance, job.settings
    return {
        "data": [(used.name, used.fingerprint) for used in (*run.trained_on, run.target) if used],
        "boxes": (run.budget, run.draw) if job.labelled else None,
        "seed": job.seed,
        "scale": job.scale,
        "length": (settings.steps, settings.max_time),
        "hardware": run.hardware if settings.max_time else job.compute.precision,
        "code_version": f"{run.code_version}{job.plugin_digest}",
        **{name: value for name, value in settings.recorded().items() if reads(name)},
    }


@on_leader
def _ended(stage: Run) -> float | None:
    record = stage.folder / STAGE_FILE
    return read_stored(record, StageRecord, STAGE_VERSION).ended if record.exists() else None
