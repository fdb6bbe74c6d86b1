"""Stages whose output many runs need: each is made once, in a folder named by all that it depends on."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from malaria_bench.core.files import read_stored, write_json
from malaria_bench.core.progress import note
from malaria_bench.training.job import Job
from malaria_bench.training.run import Run

STAGE_VERSION = 1


class StageRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = STAGE_VERSION
    depends_on: dict[str, Any]
    ended: float  # seconds into the run that made it


def shared_stage(job: Job, name: str, depends_on: Mapping[str, Any], make: Callable[[Job], None]) -> Path:
    """The folder that `make` has filled, now or for an earlier run. Either way, this run is charged its time.

    `make` gets a job whose `run.folder` is that folder. `depends_on` must hold whatever else shapes its output, beyond
    the data, seed, scale, length of the run and hardware.
    """
    run, settings = job.provenance, job.settings
    key = {
        "data": [(used.name, used.fingerprint) for used in (*run.trained_on, run.target) if used],
        "seed": job.seed,
        "scale": job.scale,
        "length": (settings.steps, settings.max_time),
        "hardware": run.hardware if settings.max_time else job.compute.bfloat16,
        "code_version": run.code_version,
        **depends_on,
    }
    stage = Run(job.stages / f"{name}-{hashlib.sha256(msgspec.json.encode(key, order='sorted')).hexdigest()[:12]}")
    record = stage.folder / "stage.json"
    stage.folder.mkdir(parents=True, exist_ok=True)
    with job.clock.paused():
        held = FileLock(stage.folder / ".lock").acquire()
    with held:
        if record.exists():
            note(f"Reusing {stage.folder}.")
            job.clock.set(max(job.clock.seconds, read_stored(record, StageRecord, STAGE_VERSION).ended))
        else:
            # The whole time limit, since runs that fit a threshold and runs that do not must share the stage.
            make(replace(job, run=stage, time_limit=settings.max_time))
            write_json(record, StageRecord(depends_on=key, ended=job.clock.seconds))
            shutil.rmtree(stage.checkpoints, ignore_errors=True)
    job.log(stage=name, folder=stage.folder.name)
    return stage.folder
