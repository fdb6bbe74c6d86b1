"""Output folders: whether one may be written to, and filling it aside so that it changes only once all is written."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import SCRATCH_PREFIX
from malaria_bench.core.locks import exclusive

_NOT_CONTENT = re.compile(rf"\..*lock|{re.escape(SCRATCH_PREFIX)}.*|\.DS_Store")


def check_ours(folder: Path, sign: str | Callable[[Path], bool], kind: str = "this command's output") -> None:
    """Refuse a folder with content, unless a file of the name `sign`, or that test of it, shows that we wrote it."""
    if not folder.exists():
        return
    if folder.is_dir():
        is_empty = all(_NOT_CONTENT.fullmatch(path.name) for path in folder.iterdir())
        if is_empty or ((folder / sign).is_file() if isinstance(sign, str) else sign(folder)):
            return
    raise InputError(folder, f"is not empty, and is not {kind}", "Choose a new or empty folder, or move it away.")


@contextmanager
def scratch_folder(path: Path, rescue: Callable[[Path], None] = lambda _: None) -> Iterator[Path]:
    """Yield an empty folder beside `path`, to one process at a time.

    `rescue` sees the folder before it is deleted, be it after the block or, if that was killed, before the next.
    """
    scratch = path.with_name(SCRATCH_PREFIX + path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not os.access(path.parent, os.W_OK):
        raise InputError(path, "is first filled in its parent folder, which is read-only", "Choose a folder inside it.")
    with exclusive(path.with_name(f".{path.name}.lock"), f"Waiting for another command that writes {path}."):
        if scratch.exists():
            rescue(scratch)
            shutil.rmtree(scratch)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            rescue(scratch)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def staged_entries(folder: Path, *, whole: bool = False) -> Iterator[Path]:
    """Yield a scratch folder. If the block finishes, its entries replace those of the same name in `folder`, or all.

    Look at `folder` inside the block: no rival writes it then, and any move that a kill cut short has been finished.
    """
    folder = folder.resolve()
    with scratch_folder(folder, lambda left: _move_in(left, folder)) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"
        (scratch / "new").rename(scratch / ("whole" if whole else "entries") if folder.exists() else folder)


def _move_in(scratch: Path, folder: Path) -> None:
    """Can be stopped anywhere, and called again."""
    if (scratch / "whole").exists():
        if folder.exists():
            folder.rename(scratch / "old")
        (scratch / "whole").rename(folder)
    for entry in sorted(scratch.glob("entries/*")):
        folder.mkdir(exist_ok=True)
        if (folder / entry.name).is_dir():
            (folder / entry.name).rename(scratch / f"old-{entry.name}")
        entry.replace(folder / entry.name)
