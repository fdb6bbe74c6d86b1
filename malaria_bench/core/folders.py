"""Output folders that are filled aside, and changed only once everything is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from malaria_bench.core.errors import InputError


def check_ours(folder: Path, marker: str | None = None) -> None:
    """Refuse a folder with content, unless that file shows that the same command wrote it."""
    if folder.exists() and not (marker and (folder / marker).is_file()) and (folder.is_file() or any(folder.iterdir())):
        cause = "exists, and was not written by this command" if marker else "is not empty, and nothing is overwritten"
        raise InputError(folder, cause, "Choose a new or empty folder.")


@contextmanager
def staged_entries(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder. If the block finishes, its entries replace those of the same name in `folder`."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        folder.mkdir(exist_ok=True)
        for entry in sorted(new.iterdir()):
            if (folder / entry.name).is_dir():
                (folder / entry.name).rename(old / entry.name)
            entry.replace(folder / entry.name)
