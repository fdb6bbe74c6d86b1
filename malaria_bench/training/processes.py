"""Work that the processes of a `torchrun` launch do together. In a single process, each step is a plain call.

All of them run the same code and reach these steps in the same order, on the main thread. The leader, rank 0, makes
each choice that depends on the clock or the disk, and writes every file.
"""

import atexit
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from datetime import timedelta
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

from torch import distributed

from malaria_bench.core.errors import InputError
from malaria_bench.core.ranks import ALONE, here, launched, taking

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

# The leader may wait this long for a stage that another run is making. A process that has ended is noticed at once.
_LONGEST_WAIT = timedelta(days=7)


class _Failure(NamedTuple):
    error: InputError | OSError


class _OtherFailedError(Exception):
    """Holds an error that needs no passing on."""


@contextmanager
def together() -> Iterator[None]:
    """Join the launch's other processes. Bad input or a failed write in one of them is raised in all.

    Any other error ends its own process, which the rest then miss.
    """
    place = launched()
    if place.size == 1:
        yield
        return
    with taking(place), Path(os.devnull).open("w") as nowhere, redirect_stderr(sys.stderr if place.leads else nowhere):
        try:
            try:
                yield
            except (InputError, OSError) as error:
                exchange(_Failure(error))
            exchange(None)
        except _OtherFailedError as failed:
            raise failed.args[0] from None
        except BaseException:
            atexit.unregister(distributed.destroy_process_group)  # with NCCL, it could wait for those that wait for us
            raise


@cache
def group(device_type: str) -> Any:
    """The processes, as a group for tensors on that kind of device. It lasts, since joining twice is unreliable."""
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
        atexit.register(distributed.destroy_process_group)
    if device_type == "cuda":
        return distributed.new_group(backend="nccl")
    return distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)


def exchange(value: T) -> list[T]:
    """Every process's value, by rank."""
    if here().size == 1:
        return [value]
    values: list[Any] = [None] * here().size
    try:
        distributed.all_gather_object(values, value, group("cpu"))
    except RuntimeError as error:
        fix = "Look for its own message, then run the same command again."
        lost = InputError("torchrun", "another process has ended or cannot be reached", fix)
        raise _OtherFailedError(value.error if isinstance(value, _Failure) else lost) from error
    for each in values:
        if isinstance(each, _Failure):
            raise _OtherFailedError(each.error)
    return values


def on_leader(work: Callable[P, R]) -> Callable[P, R]:
    """The same function, which the leader now runs alone. The others wait, and get its result."""

    @wraps(work)
    def led(*args: P.args, **kwargs: P.kwargs) -> R:
        result: Any = None
        if here().leads:
            with taking(ALONE) if here().size > 1 else nullcontext():
                result = work(*args, **kwargs)
        return exchange(result)[0]

    return led


def shared_out(items: Sequence[T], work: Callable[[Sequence[T]], Iterable[R]]) -> list[R]:
    """`work(items)`, with each item given to one process. Where `work` stops early, up to the first item left out."""
    rank, size = here().rank, here().size
    if size == 1:
        return list(work(items))
    with taking(ALONE):
        own = list(work(items[rank::size]))
    parts = exchange(own)
    reached = min(first + size * len(part) for first, part in enumerate(parts))
    return [parts[index % size][index // size] for index in range(reached)]


def check_alike(**facts: object) -> None:
    """Processes that were asked for different things would mix them up."""
    every = exchange(facts)
    if unlike := [name for name, fact in facts.items() if any(other.get(name) != fact for other in every)]:
        fix = "Give every process the same command, the same copy of the data and the same `precision`."
        raise InputError("torchrun", f"its processes differ in their {' and '.join(unlike)}", fix)
