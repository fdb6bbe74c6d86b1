"""A detector's output, and the record of where it came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from malaria_bench.core.boxes import Flags, Floats, Ints
from malaria_bench.core.files import read_stored, write_json
from malaria_bench.core.labels import Origin

SIDECAR_VERSION = 1
DEFAULT_THRESHOLD = 0.5
_ROUNDING = 0.001  # how far saving a file again may move its mean score


@dataclass(frozen=True)
class Detections:
    """One row per box, with a dataset's own image ids and categories."""

    image_ids: Ints
    categories: Ints
    boxes: Floats
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: Flags | Ints) -> "Detections":
        return Detections(self.image_ids[keep], self.categories[keep], self.boxes[keep], self.scores[keep])


NO_DETECTIONS = Detections(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 4)), np.empty(0))


class DataUsed(msgspec.Struct, frozen=True, kw_only=True):
    """One split of one dataset, exactly."""

    name: str  # with `:CONFIG` where the dataset has several
    split: str
    version: str
    fingerprint: str
    origin: Origin = "real"
    partial: bool = False


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """How a model was trained."""

    method: str
    detector: str | None = None
    preset: str | None = None
    supervision: tuple[str, ...] = ()  # such as "boxes", "diagnoses", "unlabelled photos", "pairing"
    trained_on: tuple[DataUsed, ...] = ()
    target: DataUsed | None = None
    budget: int = 100
    draw: int = 0
    seed: int | None = None
    settings: dict[str, Any] = {}
    code_version: str | None = None
    hardware: str | None = None
    train_seconds: float | None = None


class Sidecar(msgspec.Struct, frozen=True, kw_only=True):
    """What `predict` knows beyond the boxes, kept in a file beside the submission."""

    format_version: int = SIDECAR_VERSION
    threshold: float = DEFAULT_THRESHOLD
    threshold_fitted_on: tuple[DataUsed, ...] = ()
    sample_scores: dict[str, float] = {}
    predicted_on: DataUsed | None = None
    object_size: float | None = None  # as stated for those photos, or 0
    provenance: Provenance | None = None
    rows: int | None = None  # with the next, tells this record's boxes from others, however the file is saved again
    score_sum: float = 0

    def describes(self, scores: Floats) -> bool:
        if self.rows is None:
            return True
        return self.rows == len(scores) and bool(abs(self.score_sum - scores.sum()) <= _ROUNDING * self.rows)


def sidecar_path(submission: Path) -> Path:
    return submission.with_name(f"{submission.name}.meta.json")


def read_sidecar(submission: Path) -> Sidecar:
    path = sidecar_path(submission)
    return read_stored(path, Sidecar, SIDECAR_VERSION) if path.exists() else Sidecar()


def write_sidecar(submission: Path, sidecar: Sidecar) -> None:
    write_json(sidecar_path(submission), sidecar)
