"""A build works in a folder of its own, and touches the dataset's only when everything is written."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_stored, write_bytes, write_json
from malaria_bench.core.folders import check_ours
from malaria_bench.core.locks import exclusive
from malaria_bench.data.manifest import CARD_FILE, DATASET_VERSION, MANIFEST_FILE, Manifest

_IGNORE_EVERYTHING = b"*\n"


def check_replaceable(folder: Path) -> None:
    check_ours(folder, _is_dataset, "a dataset that this release built")


def _is_dataset(folder: Path) -> bool:
    try:
        read_stored(folder / MANIFEST_FILE, Manifest, DATASET_VERSION)
    except InputError:
        return False
    return True


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield the working folder for the dataset at `folder`, to one build at a time. It outlives a failed build."""
    work = folder.parent / ".building" / folder.name
    write_bytes(work.parent / ".gitignore", _IGNORE_EVERYTHING)
    with exclusive(work.with_name(f".{folder.name}.lock"), f"Waiting for another build of {folder.name} to end."):
        work.mkdir(exist_ok=True)
        yield work
        shutil.rmtree(work)


def install(work: Path, folder: Path, shards: Mapping[str, Path], manifest: Manifest, card: str) -> None:
    """Put the new dataset in place, so that a whole dataset is there whenever this is interrupted.

    Shards are named by their content. New ones therefore join the old ones, which go once nothing lists them.
    """
    check_replaceable(folder)
    ready = work / "ready"
    write_bytes(ready / ".gitignore", _IGNORE_EVERYTHING)
    write_bytes(ready / CARD_FILE, card.encode())
    write_json(ready / MANIFEST_FILE, manifest)
    is_rebuild = (folder / MANIFEST_FILE).exists()
    home = folder if is_rebuild else ready
    for name, written in shards.items():
        (home / name).parent.mkdir(exist_ok=True)
        written.replace(home / name)
    if not is_rebuild:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)  # it holds no more than a .DS_Store or a lock
        ready.rename(folder)
        return
    for name in (".gitignore", CARD_FILE, MANIFEST_FILE):
        (ready / name).replace(folder / name)
    for old in folder.glob(f"*/*-{'[0-9]' * 5}-{'[0-9a-f]' * 16}.parquet"):
        if old.relative_to(folder).as_posix() not in shards:
            old.unlink()
            with suppress(OSError):
                old.parent.rmdir()
