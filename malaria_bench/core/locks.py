"""Locks between processes, which the system lets go of when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from malaria_bench.core.progress import note


@contextmanager
def exclusive(lock_file: Path, waiting: str | None = None, *, keep: bool = False) -> Iterator[None]:
    """Wait for any other holder, saying `waiting` if there is one.

    The file goes with the block. `keep` it where machines compete: over NFS, a waiter cannot tell that it has gone.
    """
    from filelock import FileLock, Timeout  # a slow import, which commands that only read do without

    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            note(waiting)
        lock.acquire()
    try:
        yield
    finally:
        # While it is still held: filelock tries again when the file that it waited for has gone.
        if not keep:
            with suppress(OSError):
                lock_file.unlink()
        lock.release()
