"""Everything that a method is handed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

from malaria_bench.core.labels import Classes
from malaria_bench.training.device import Compute
from malaria_bench.training.examples import Example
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

    @contextmanager
    def paused(self) -> Iterator[None]:
        seconds = self.seconds
        yield
        self.set(seconds)


@dataclass(frozen=True)
class Job:
    run: Run
    settings: Settings
    seed: int
    compute: Compute
    classes: Classes
    scale: Scale
    labelled: list[Example]
    time_limit: float | None  # for all of the method's stages, on `clock`
    clock: Clock = field(default_factory=Clock)

    def log(self, **facts: object) -> None:
        with self.run.log_file.open("a", encoding="utf-8") as file:
            print(json.dumps({"seconds": round(self.clock.seconds, 2), **facts}), file=file)
