"""Everything that a method is handed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec

from malaria_bench.core.detections import Provenance
from malaria_bench.core.labels import Classes
from malaria_bench.core.ranks import here
from malaria_bench.training.device import Compute
from malaria_bench.training.examples import Example, Sample
from malaria_bench.training.processes import exchange
from malaria_bench.training.run import Run
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings


class Clock:
    """Seconds spent on a run. Time lost to a kill, since the last checkpoint, is not counted."""

    def __init__(self) -> None:
        self.set(0.0)

    def set(self, seconds: float) -> None:
        self._zero = monotonic() - seconds

    @property
    def seconds(self) -> float:
        return monotonic() - self._zero

    def agreed(self) -> float:
        """The leader's seconds, for a choice that every process must make alike."""
        seconds = exchange(self.seconds)[0]
        if not here().leads:
            self.set(seconds)
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        seconds = self.seconds
        yield
        self.set(seconds)


@dataclass(frozen=True, kw_only=True)
class Job:
    """Of the photos and labels, it holds only those that the method's `SUPERVISION` names."""

    run: Run
    settings: Settings
    seed: int
    compute: Compute
    classes: Classes
    scale: Scale
    provenance: Provenance
    stages: Path  # where stages are shared between runs
    plugin_digest: str = ""  # so that an edited plug-in shares none
    file_names: Mapping[tuple[str, int], str]  # the source's, by dataset and image id, for what is written out
    labelled: list[Example] = field(default_factory=list)
    unlabelled: list[Example] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    target: list[Example] = field(default_factory=list)
    pairs: list[tuple[Example, Example]] = field(default_factory=list)  # source and target views of one region
    time_limit: float | None  # for all of the method's stages, on `clock`
    clock: Clock = field(default_factory=Clock)

    def changed(self, **settings: Any) -> "Job":
        """The same job under other settings, for one stage."""
        return replace(self, settings=msgspec.structs.replace(self.settings, **settings))

    def log(self, **facts: object) -> None:
        if here().leads:
            self.run.log({"seconds": round(self.clock.seconds, 2), **facts})
