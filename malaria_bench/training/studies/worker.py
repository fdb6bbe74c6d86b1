"""Carries out tasks: in this process, or in a long-lived one whose crash costs only the run that it had."""

import errno
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import msgspec
import torch

from malaria_bench.core.errors import InputError
from malaria_bench.training.studies.task import Task, carry_out

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# Ctrl-C ends a worker without a word, even while it imports torch.
_START = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); import {module}; {module}.serve({slot})"


class Order(msgspec.Struct, frozen=True):
    task: Task
    wait: bool  # for another process that has this run
    quiet: bool  # progress goes to the task's log


class Reply(msgspec.Struct, frozen=True):
    busy: bool = False
    failure: str | None = None


def attempt(order: Order) -> Reply:
    task = order.task
    return guarded(partial(carry_out, task, wait=order.wait), task.place.log_file(task.name), quiet=order.quiet)


def guarded(action: Callable[[], bool], log_file: Path, *, quiet: bool = False) -> Reply:
    """Turn whatever goes wrong into a reply. The action says whether it got its turn."""
    try:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("a", buffering=1, encoding="utf-8") as log:
            try:
                with redirect_stderr(log) if quiet else nullcontext():
                    return Reply(busy=not action())
            except Exception as error:
                with suppress(OSError):  # the disk may be full
                    log.write(f"{error}\n" if isinstance(error, InputError) else traceback.format_exc())
                raise
    except InputError as error:
        return Reply(failure=str(error))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Reply(failure=f"{error.strerror}. Free some space, and run the study again.")
        return Reply(failure=f"{type(error).__name__}: {error} (the traceback is in {log_file})")


class Worker:
    """A process that is started when first needed, and again after a failure, which may have spoilt its device.

    It is no `multiprocessing` child, which would run the caller's script again and outlive a killed study.
    """

    def __init__(self, slot: int, jobs: int) -> None:
        self._slot, self._threads = slot, str(max(1, torch.get_num_threads() // jobs))
        self._process: subprocess.Popen[bytes] | None = None

    def attempt(self, order: Order) -> Reply:
        if self._process and self._process.poll() is not None:  # it died idle, through no fault of this run
            self.stop()
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(msgspec.json.encode(order) + b"\n")
            reply = msgspec.json.decode(process.stdout.readline(), type=Reply)
        except (OSError, ValueError):
            code = process.wait()
            ending = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else f"exited with {code}"
            reply = Reply(failure=f"its process {ending}")
        if reply.failure:
            self.stop()
        return reply

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        shares = dict.fromkeys(THREAD_VARIABLES, self._threads)
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(module=__name__, slot=self._slot)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | shares | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )


def _listen(orders: SimpleQueue[Order]) -> None:
    for line in sys.stdin.buffer:
        orders.put(msgspec.json.decode(line, type=Order))
    os._exit(0)  # the study has gone, and a run resumes from its checkpoint


def serve(slot: int) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a method prints is no reply
    if torch.cuda.is_available():
        torch.cuda.set_device(slot % torch.cuda.device_count())
    orders: SimpleQueue[Order] = SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    while True:
        replies.write(msgspec.json.encode(attempt(orders.get())) + b"\n")
