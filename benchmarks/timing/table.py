"""Comparisons as one Markdown table."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from timing.measure import COMMAND, PYTHON, Comparison

COLUMNS = {
    "Job": "---",
    "Input": "---",
    "Peer": "---",
    "Through": "---",
    "Seconds": "--:",
    "Peer's": "--:",
    "Times faster": "--:",
    "CPU seconds, ours / peer's": "--:",
    "Peak MB, ours / peer's": "--:",
    "Result, ours / peer's": "---",
}


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    processor = named[1] if named else platform.processor()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB of memory, {system}"


def heading() -> str:
    return f"{hardware()}.\n\n| {' | '.join(COLUMNS)} |\n|{'|'.join(COLUMNS.values())}|"


def rows(comparison: Comparison) -> Iterator[str]:
    """Like beside like: a command or a script with the peer's whole process, and a call with the peer's call."""
    timings, outcomes = comparison.timings, comparison.outcomes
    ways = [(COMMAND, COMMAND, "seconds") if COMMAND in timings else ("script", PYTHON, "seconds")]
    ways += [("call", PYTHON, "call_seconds")] * (PYTHON in timings)
    for peer in (name for name in timings if name not in (COMMAND, PYTHON)):
        labels = [comparison.title, comparison.inputs, peer]
        for through, name, clock in ways:
            ours, theirs = timings[name], timings[peer]
            seconds, peer_seconds = getattr(ours, clock), getattr(theirs, clock)
            cells = [
                *labels,
                through,
                f"{seconds:.2f}",
                f"{peer_seconds:.2f}",
                f"{peer_seconds / seconds:.1f}",
                f"{ours.cpu_seconds:.2f} / {theirs.cpu_seconds:.2f}" if clock == "seconds" else "",
                f"{ours.megabytes:,.0f} / {theirs.megabytes:,.0f}",
                " / ".join(dict.fromkeys([outcomes[name], outcomes[peer]])),
            ]
            yield f"| {' | '.join(cells)} |"
            labels = [""] * len(labels)
