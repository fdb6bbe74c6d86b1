"""A stage's place in its schedule, and the checkpoint that lets it resume."""

import io
import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import write_bytes
from malaria_bench.core.progress import note, track
from malaria_bench.core.ranks import here
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader, shared_out

T = TypeVar("T")
R = TypeVar("R")
Span = tuple[float, float]  # a stage's part of the run's steps or time, from 0 to 1
WHOLE_RUN: Span = (0.0, 1.0)
Part = nn.Module | torch.optim.Optimizer | torch.GradScaler


def in_time(job: Job, until: float, items: Sequence[T], description: str, fewest: int = 8) -> Iterator[T]:
    """The items, or as many as there is time for before that share of the run's limit.

    It reads this process's own clock, so it belongs inside `shared_out` or `on_leader`.
    """
    for done, item in enumerate(track(items, description)):
        if done >= fewest and job.time_limit and job.clock.seconds > until * job.time_limit:
            note(f"{description}: time ran out after {done:,} of {len(items):,}.")
            return
        yield item


def map_in_time(
    job: Job, until: float, work: Callable[[T], R], items: Sequence[T], description: str, fewest: int = 8
) -> list[R]:
    """The results for as many of the first items as there is time for. The processes share the work."""
    return shared_out(items, lambda own: map(work, in_time(job, until, own, description, fewest)))


def planned_steps(job: Job, span: Span, steps_per_epoch: float) -> int | None:
    """None where time alone ends the stage."""
    settings = job.settings
    if settings.steps:
        return max(1, round(settings.steps * (span[1] - span[0])))
    return math.ceil(settings.epochs * steps_per_epoch) if settings.epochs and not settings.max_time else None


class Stage:
    def __init__(
        self,
        job: Job,
        name: str,
        parts: Mapping[str, Part],
        steps: int | None,
        until: float,
    ) -> None:
        self.job, self.name, self.parts, self.steps, self.until = job, name, parts, steps, until
        self.path = job.run.checkpoints / f"{name}.pt"
        self.step, self.started = 0, job.clock.agreed()
        if on_leader(self.path.exists)():
            self._restore()
        self.now = self.saved = job.clock.agreed()
        self.saved_step = self.step

    def progress(self) -> float:
        """From 0 to 1, by steps or by time, whichever is further on. However short the time, one step is taken."""
        steps, limit = self.steps, self.job.time_limit
        by_steps = self.step / steps if steps else 0.0
        if not (limit and self.step):
            return by_steps
        allowed = limit * self.until - self.started
        return max(by_steps, (self.now - self.started) / allowed) if allowed > 0 else 1.0

    def seed_step(self) -> np.random.Generator:
        rng = np.random.default_rng([self.job.seed, zlib.crc32(self.name.encode()), self.step, here().rank])
        torch.manual_seed(int(rng.integers(2**63)))
        return rng

    def finish_step(self) -> None:
        self.step += 1
        self.now = self.job.clock.agreed()
        if self.now - self.saved >= self.job.settings.checkpoint_seconds:
            self.save()
            self.now, self.saved = self.job.clock.agreed(), self.now

    def save(self) -> None:
        if self.step != self.saved_step:
            self._write()
        self.saved_step = self.step

    @on_leader
    def _write(self) -> None:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        content = io.BytesIO()  # writing to a file itself, torch reports a full disk as a fault of its own
        torch.save({"parts": state, "step": self.step, "started": self.started, "seconds": self.now}, content)
        write_bytes(self.path, content.getvalue())

    def _restore(self) -> None:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise InputError(self.path, "is not a readable checkpoint", "Delete it to redo this stage.") from error
        for name, part in self.parts.items():
            if name in state["parts"]:  # a finished stage has no optimiser, and only float16 has a loss scale
                part.load_state_dict(state["parts"][name])
        self.step, self.started = state["step"], state["started"]
        self.job.clock.set(max(state["seconds"], self.job.clock.seconds))
