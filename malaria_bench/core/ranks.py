"""This process's place among those that `torchrun` started. `training.processes` makes them work together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    size: int = 1  # how many processes there are
    local_rank: int = 0
    local_size: int = 1  # of them on this machine

    @property
    def leads(self) -> bool:
        return self.rank == 0


ALONE = Place()
_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_places = [ALONE]


def launched() -> Place:
    """What the launcher says. Job scripts often export some of its variables, so all must be there."""
    values = [os.environ.get(name, "") for name in _VARIABLES]
    return Place(*map(int, values)) if all(value.isdecimal() for value in values) else ALONE


def cores() -> int:
    """This process's share of those that it may run on."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, allowed // launched().local_size)


def here() -> Place:
    """The place in the work at hand, which is alone outside `train` and `predict`."""
    return _places[-1]


@contextmanager
def taking(place: Place) -> Iterator[None]:
    _places.append(place)
    try:
        yield
    finally:
        _places.pop()


def own_share(batch: int) -> int:
    """This process's part of a step's batch. No process goes without."""
    place = here()
    return max(1, len(range(place.rank, batch, place.size)))
