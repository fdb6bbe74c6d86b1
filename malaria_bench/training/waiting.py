"""The time that training spends getting its batches: reading, decoding and cutting, or waiting for threads that do."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

_seconds = 0.0


@contextmanager
def waiting() -> Iterator[None]:
    """For the training thread only. A wait inside another counts once."""
    global _seconds
    before, start = _seconds, perf_counter()
    try:
        yield
    finally:
        _seconds = before + perf_counter() - start


class WaitingShare:
    def __init__(self) -> None:
        self._since, self._before = perf_counter(), _seconds

    def lap(self) -> float:
        """The share of the time since the last lap."""
        since, before = self._since, self._before
        self._since, self._before = perf_counter(), _seconds
        return round((self._before - before) / (self._since - since), 4)
