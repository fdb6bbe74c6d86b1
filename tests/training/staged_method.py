"""A plug-in with one shared stage. A file in the current folder orders each mishap."""

import os
import signal
import time
from pathlib import Path

import torch

from malaria_bench.methods._translation import _source_detector
from malaria_bench.training.kit import fit_boxes

SUPERVISION = ("boxes",)


def STAGES(settings):  # noqa: N802
    return [("source", lambda setting: True)]


def train(job):
    if Path("fail").exists():
        raise ZeroDivisionError("a bug")
    if Path("crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)

    def mishap(step, rng):
        if step == 2 and Path("warn").exists():
            Path("warn").unlink()
            signal.raise_signal(signal.SIGUSR2)
        if step == 2 and Path("stall").exists():
            Path("stall").rename("stalled")
            time.sleep(600)
        return {"nothing": torch.zeros(())}

    return fit_boxes(job, "own", _source_detector(job, (0, 0.5)), job.labelled, span=(0.5, 1), extra=mishap)
