"""A run's folder: its record, resolved recipe, weights, log and, until it finishes, checkpoints."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from torch import nn

from malaria_bench.core.detections import DEFAULT_THRESHOLD, DataUsed, Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_stored, write_bytes, write_json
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

    def check_is_ours(self) -> None:
        if self.folder.is_file() or (any(self.folder.glob("[!.]*")) and not self.record_file.exists()):
            raise InputError(self.folder, "holds something that is not a run", "Choose a new or empty --out.")

    def holds(self, wanted: Provenance) -> bool:
        """Whether this very run is finished here. Refuses to give up another run's progress."""
        if not self.record_file.exists():
            return False
        record = self.read()
        changes = _changes(record.provenance, wanted)
        if changes and (record.finished or self._has_checkpoint()):
            cause = f"holds another run, which differs in {', '.join(changes)}"
            raise InputError(self.folder, cause, "Choose another --out, or delete that folder.")
        return record.finished and self.weights_file.exists()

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

    def finish(self, record: RunRecord, network: nn.Module) -> None:
        save_weights(self.weights_file, network)
        write_json(self.record_file, msgspec.structs.replace(record, finished=True))
        shutil.rmtree(self.checkpoints, ignore_errors=True)


def _changes(old: Provenance, new: Provenance) -> list[str]:
    request = ("method", "preset", "trained_on", "target", "budget", "draw", "seed")
    keys = sorted({*old.settings, *new.settings})
    return [name for name in request if getattr(old, name) != getattr(new, name)] + [
        key for key in keys if old.settings.get(key) != new.settings.get(key)
    ]
