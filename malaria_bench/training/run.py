"""A run's folder: its record, resolved recipe, weights, log and, until it finishes, checkpoints."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from torch import nn

from malaria_bench.core.detections import DEFAULT_THRESHOLD, DataUsed, Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import clear_killed_writes, read_stored, write_bytes, write_json
from malaria_bench.core.folders import check_ours
from malaria_bench.core.labels import Classes
from malaria_bench.training.scale import Scale
from malaria_bench.training.weights import save_weights

RUN_VERSION = 1
CLASSIFIER_PLAN, CLASSIFIER_WEIGHTS, LABELS_FILE = "classifier.json", "classifier.safetensors", "pseudo-labels.json"
_METHODS_OWN = (CLASSIFIER_PLAN, CLASSIFIER_WEIGHTS, LABELS_FILE)  # which an abandoned run must not leave to the next


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = RUN_VERSION
    finished: bool = False
    provenance: Provenance
    classes: Classes
    decoys: tuple[str, ...] = ()  # classes that the detector learnt after those, and that are never reported
    scale: Scale
    threshold: float = DEFAULT_THRESHOLD
    threshold_fitted_on: tuple[DataUsed, ...] = ()
    inputs: dict[str, str] = {}  # see `training.inputs` for these two
    samples: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def record_file(self) -> Path:
        return self.folder / "run.json"

    @property
    def weights_file(self) -> Path:
        return self.folder / "weights.safetensors"

    @property
    def log_file(self) -> Path:
        return self.folder / "log.jsonl"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    def _has_checkpoint(self) -> bool:
        return any(self.checkpoints.glob("[!.]*"))

    def read(self) -> RunRecord:
        if not self.record_file.is_file():
            raise InputError(self.folder, "is not a run", "Give the --out folder of `malaria-bench train`.")
        return read_stored(self.record_file, RunRecord, RUN_VERSION)

    def read_finished(self) -> RunRecord:
        record = self.read()
        if not record.finished:
            raise InputError(self.folder, "has not finished training", "Run its `train` command again, to resume it.")
        return record

    def check_is_ours(self) -> None:
        check_ours(self.folder, self.record_file.name, "a run")

    def holds(self, wanted: Provenance, inputs: Mapping[str, str]) -> bool:
        """Whether this very run is finished here. Refuses to give up another run's progress."""
        if not self.record_file.exists():
            return False
        record = self.read()
        self._keep(record, _changes(record.provenance, wanted) or _changed_inputs(record, inputs))
        return record.finished and self.weights_file.exists()

    def check_inputs(self, inputs: Mapping[str, str]) -> None:
        if self.record_file.exists():
            record = self.read()
            self._keep(record, _changed_inputs(record, inputs))

    def _keep(self, record: RunRecord, changes: list[str]) -> None:
        if changes and (record.finished or self._has_checkpoint()):
            cause = f"holds another run, which differs in {', '.join(changes)}"
            raise InputError(self.folder, cause, "Choose another --out, or delete that folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(self.folder, "is being trained right now", "Wait, or choose another --out.") from error
        with lock:
            yield

    def start(self, record: RunRecord, recipe: bytes) -> None:
        write_json(self.record_file, record)
        write_bytes(self.folder / "recipe.toml", recipe)
        if not self._has_checkpoint():
            for name in (self.log_file.name, *_METHODS_OWN):
                (self.folder / name).unlink(missing_ok=True)

    def log(self, facts: dict[str, object]) -> None:
        """A line is added whole or not at all."""
        self.log_file.touch()
        length = self.log_file.stat().st_size
        try:
            with self.log_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(facts) + "\n")
        except OSError as error:
            os.truncate(self.log_file, length)
            error.filename = str(self.log_file)
            raise

    def tidy(self) -> None:
        """Once the work is done: checkpoints go, and so does what a kill left half written."""
        clear_killed_writes(self.folder)
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def finish(self, record: RunRecord, network: nn.Module) -> None:
        save_weights(self.weights_file, network)
        write_json(self.record_file, msgspec.structs.replace(record, finished=True))
        self.tidy()


def _changes(old: Provenance, new: Provenance) -> list[str]:
    request = ("method", "preset", "trained_on", "target", "budget", "draw", "seed")
    keys = sorted({*old.settings, *new.settings})
    return [name for name in request if getattr(old, name) != getattr(new, name)] + [
        key for key in keys if old.settings.get(key) != new.settings.get(key)
    ]


def _changed_inputs(record: RunRecord, inputs: Mapping[str, str]) -> list[str]:
    return [name for name, value in record.inputs.items() if inputs.get(name, value) != value]
