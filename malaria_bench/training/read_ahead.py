"""Threads that work ahead of training. OpenCV, Pillow and Arrow release the GIL."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar

from malaria_bench.core.ranks import cores

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Made = TypeVar("Made")

MOST_DECODERS = 8
PIXELS_IN_HAND = 64_000_000  # of all decoders together, since each holds several copies of its photo


class HasSize(Protocol):
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...


def decoders(photos: Sequence[HasSize]) -> int:
    largest = max((photo.width * photo.height for photo in photos), default=1)
    return max(1, min(cores(), MOST_DECODERS, PIXELS_IN_HAND // largest))


def in_order(make: Callable[[Item], Made], items: Iterable[Item], threads: int) -> Iterator[Made]:
    """Like `map`, with each thread one item ahead. `Executor.map` would start on all of them, and keep every result."""
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Made]] = deque()
        for item in items:
            started.append(pool.submit(make, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


class Started(Generic[Key, Made]):
    """Work by key, finished or not. It is done in the order asked for, and an error is raised to whoever uses it."""

    def __init__(self, threads: int) -> None:
        self.pool = ThreadPoolExecutor(threads)
        self.work: dict[Key, Future[Made]] = {}

    def start(self, key: Key, make: Callable[..., Made], *arguments: object) -> Future[Made]:
        if key not in self.work:
            self.work[key] = self.pool.submit(make, *arguments)
        return self.work[key]

    def keep_only(self, keys: Collection[Key]) -> None:
        for key in self.work.keys() - keys:
            self.work.pop(key).cancel()
