"""What a module of `jobs` declares.

Every contender is a new process in a new, empty working folder, and is given the folder of inputs, which it only reads.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

CALL_SECONDS, PRINTED = "call-seconds.txt", "printed.txt"  # in the working folder

# A function at the top of its module: imports, then the work inside `with timed():`.
Script = Callable[[Path], None]


class Case(NamedTuple):
    title: str
    command: Callable[[Path], Sequence[object]] | None  # the arguments of `malaria-bench`
    python: Script | None
    peers: Mapping[str, Script]  # the best comes first, and the rest run only under --all-peers
    # From the inputs and a contender's working folder, a few words on what it made. Raises if it did not do the job.
    outcome: Callable[[Path, Path], str]
    before: Callable[[Path, Path], object] | None = None  # fills the working folder, off the clock


class Job(NamedTuple):
    sizes: Mapping[str, Any]  # "small", "large" and perhaps "huge", each with an argument for `prepare`
    prepare: Callable[[Path, Any], str]  # fills the folder of inputs, once, and describes them in a few words
    cases: Sequence[Case]


@contextmanager
def timed() -> Iterator[None]:
    """Marks the part of a script that a program would repeat, having done its imports."""
    start = time.perf_counter()
    yield
    Path(CALL_SECONDS).write_text(str(time.perf_counter() - start))
