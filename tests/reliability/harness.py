"""Mishaps for an operation: a kill, a full disk, a rival, and too little memory.

An operation is a function without arguments, such as `command("build", ...)`. It runs in a forked child, which starts
with the test's imports, patches and folder.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from malaria_bench.cli.app import main

if sys.platform != "linux":
    pytest.skip("needs fork and Linux's limits", allow_module_level=True)

import resource

EFFORT = int(os.environ.get("MALARIA_BENCH_TEST_EFFORT", "1"))  # multiplies the kills and the fuzzed files
KILLED = -signal.SIGKILL
_HUNG_SECONDS = 300
_CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.link", "os.symlink"}


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def is_refusal(self):
        return self.code == 2 and "error: " in self.err and "Traceback" not in self.err


def command(*arguments):
    def operation():
        sys.argv = ["malaria-bench", *map(str, arguments)]
        main()

    return operation


class Child:
    """Starts at once, after each of the `preparations`."""

    def __init__(self, operation, *preparations):
        self._streams = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        self.pid = os.fork()
        if self.pid == 0:
            code = 1
            try:
                code = self._work([*preparations, operation])
            finally:
                os._exit(code)

    def _work(self, steps):
        os.setsid()  # so that a kill takes its workers too, and nothing else
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # a handler of Python's would never run while C code hangs
        signal.alarm(_HUNG_SECONDS)
        for number, stream in enumerate(self._streams, 1):
            os.dup2(stream.fileno(), number)
        sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False) for number in (1, 2))  # noqa: SIM115
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        try:
            for step in steps:
                step()
        except SystemExit as stop:
            return stop.code or 0
        except BaseException:
            traceback.print_exc()
            return 1
        return 0

    def wait(self):
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if code == -signal.SIGALRM:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        texts = []
        for stream in self._streams:
            with stream:
                stream.seek(0)
                texts.append(stream.read())
        return Outcome(code, *texts)


def die():
    """SIGKILL for a child and its workers."""
    os.killpg(0, signal.SIGKILL)


def run(operation, *preparations):
    return Child(operation, *preparations).wait()


def finish(operation):
    outcome = run(operation)
    assert outcome.code == 0, outcome.err
    return outcome


def together(*operations):
    return [child.wait() for child in [Child(operation) for operation in operations]]


def _at_each_change(act):
    def hook(event, arguments):
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            act()

    sys.addaudithook(hook)


def kill_moments(operation, times, seed=0):
    """Run the operation to its end once, and return preparations that each kill it at another moment.

    A moment is just before one of its changes to the disk, or up to 2 ms into it. Unlike a time, it falls in the same
    place on a slow machine. One late in the work can miss it, and the outcome's code is then 0 and not `KILLED`.
    """
    with tempfile.TemporaryFile(buffering=0) as tally:
        outcome = run(operation, lambda: _at_each_change(lambda: tally.write(b".")))
        assert outcome.code == 0, outcome.err
        changes = tally.tell()
    chance = random.Random(seed)
    times = min(times * EFFORT, changes)
    chosen = [chance.randrange(part * changes // times, (part + 1) * changes // times) for part in range(times)]
    return [kill_at(change, chance.choice([0, chance.uniform(0, 0.002)])) for change in chosen]


def kill_at(change, delay=0):
    changes = count()

    def act():
        if next(changes) == change:
            threading.Timer(delay, die).start() if delay else die()

    return lambda: _at_each_change(act)


def memory_cap(megabytes):
    """A preparation: the child may map only this much more than it has now."""

    def prepare():
        most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + megabytes * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (most, most))

    return prepare


class Disk:
    def __init__(self, folder, is_mounted):
        self._ballast, self._is_mounted = folder / "ballast", is_mounted

    def run_with_room(self, operation, room):
        """Run with only `room` bytes free or, where nothing could be mounted, with no file longer than that."""
        if not self._is_mounted:
            room = max(room, 1024)  # the child's messages go to a file too
            return run(operation, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
        space = os.statvfs(self._ballast.parent)
        self._ballast.write_bytes(bytes(max(0, space.f_bavail * space.f_frsize - room)))
        try:
            return run(operation)
        finally:
            self._ballast.unlink()


@contextmanager
def small_disk(folder, megabytes=32):
    """Make a new folder, on a tmpfs of its own where mounting is allowed. What it holds may go with the block."""
    folder = Path(folder).absolute()
    folder.mkdir()
    is_mounted = False
    with suppress(FileNotFoundError):
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield Disk(folder, is_mounted)
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def contents(folder):
    """Every file below a folder, hidden ones too, so that litter shows when two are compared."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
