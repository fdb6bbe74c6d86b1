"""Reads a built dataset's shards in place."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from malaria_bench.core.detections import DataUsed
from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike, read_stored
from malaria_bench.core.labels import Classes, Field, Objects
from malaria_bench.core.limits import MAX_COORDINATE, check_box_count
from malaria_bench.data.hub_client import Snapshot, is_hub_id
from malaria_bench.data.manifest import DATASET_VERSION, MANIFEST_FILE, Manifest
from malaria_bench.data.schema import LABEL_COLUMNS, to_fields


class NotBuiltError(InputError):
    """No dataset of that name is here."""


@contextmanager
def _open_shard(shard: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(shard) as file:
            yield file
    except (OSError, pa.ArrowException, KeyError, UnicodeDecodeError) as error:
        raise InputError(shard, "is missing or damaged", "Build the dataset again.") from error


def read_fields(shard: Path) -> list[Field]:
    with _open_shard(shard) as file:
        return to_fields(file.read(LABEL_COLUMNS, use_threads=False))


def _checked(fields: list[Field], classes: Classes, shard: Path) -> list[Field]:
    """A dataset may come from a stranger, and its labels are then not known to be what `build` writes."""
    every = [Objects(), *(field.objects for field in fields)]
    check_box_count(shard, max(map(len, every)))
    categories = np.concatenate([objects.categories for objects in every])
    if ((categories < 1) | (categories > len(classes.names))).any():
        raise InputError(shard, f"uses a class that {MANIFEST_FILE} does not list", "Build the dataset again.")
    if not (abs(np.concatenate([objects.boxes for objects in every])) < MAX_COORDINATE).all():
        raise InputError(shard, "has a box far outside any photo", "Build the dataset again.")
    return fields


def read_images(shard: Path, row_group: int) -> pa.ChunkedArray:
    with _open_shard(shard) as file:
        return file.read_row_group(row_group, ["image"], use_threads=False)["image"]


@dataclass(frozen=True)
class StoredSplit:
    used: DataUsed
    classes: Classes
    object_size: float | None
    shards: tuple[Path, ...]

    @cached_property
    def fields(self) -> list[Field]:
        """Every row's labels, in row order. Reads no image bytes."""
        return [field for shard in self.shards for field in _checked(read_fields(shard), self.classes, shard)]

    @cached_property
    def places(self) -> list[tuple[Path, int, int]]:
        """Each row's shard, row group, and position in that group."""
        places = []
        for shard in self.shards:
            with _open_shard(shard) as file:
                layout = file.metadata
            for group in range(layout.num_row_groups):
                places += [(shard, group, offset) for offset in range(layout.row_group(group).num_rows)]
        return places

    def photo(self, row: int) -> bytes:
        return next(self.photos([row]))

    def photos(self, rows: Iterable[int]) -> Iterator[bytes]:
        """The encoded photos of those rows. Rows in ascending order read each row group once."""
        held, photos = None, []
        for row in rows:
            shard, group, offset = self.places[row]
            if held != (shard, group):
                held, photos = (shard, group), read_images(shard, group)
            yield photos[offset]["bytes"].as_py()


@dataclass(frozen=True)
class StoredDataset:
    """One config of a built dataset."""

    folder: Path
    manifest: Manifest
    config: str
    snapshot: Snapshot | None = None  # for a dataset on the Hub, whose splits are fetched when first opened

    @property
    def name(self) -> str:
        return f"{self.manifest.name}:{self.config}" if len(self.manifest.configs) > 1 else self.manifest.name

    @property
    def classes(self) -> Classes:
        return self.manifest.class_roles

    @property
    def split_names(self) -> list[str]:
        return list(self.manifest.configs[self.config].splits)

    def fingerprint(self, split: str) -> str | None:
        entry = self.manifest.configs[self.config].splits.get(split)
        return entry.fingerprint if entry else None

    def split(self, name: str) -> StoredSplit:
        manifest, config = self.manifest, self.manifest.configs[self.config]
        if name not in config.splits:
            raise InputError(self.name, f"has no split {name!r}", suggest(name, config.splits))
        entry = config.splits[name]
        if self.snapshot:
            self.snapshot.fetch(entry.shards)
        used = DataUsed(
            name=self.name,
            split=name,
            version=manifest.version,
            fingerprint=entry.fingerprint,
            origin=manifest.origin,
            partial=manifest.partial,
        )
        return StoredSplit(used, self.classes, config.object_size, tuple(self.folder / each for each in entry.shards))


def datasets_folder(root: PathLike | None) -> Path:
    return Path(root or os.environ.get("MALARIA_BENCH_ROOT", ".")) / "malaria_bench"


def open_dataset(dataset: PathLike, root: PathLike | None = None) -> StoredDataset:
    """Open `NAME`, a folder or a Hub id (`OWNER/NAME[@REVISION]`), with `:CONFIG` after it where it has several."""
    name, config = os.fspath(dataset), ""
    if not Path(name).is_dir() and (parts := re.fullmatch(r"(.+):([\w.-]+)", name)):  # a path may hold a colon too
        name, config = parts.groups()
    folder, snapshot = _locate(name, root)
    manifest = read_stored(folder / MANIFEST_FILE, Manifest, DATASET_VERSION)
    if config and config not in manifest.configs:
        raise InputError(name, f"has no config {config!r}", suggest(config, manifest.configs))
    return StoredDataset(folder, manifest, config or next(iter(manifest.configs)), snapshot)


def _locate(name: str, root: PathLike | None) -> tuple[Path, Snapshot | None]:
    for folder in (datasets_folder(root) / name.removeprefix("malaria_bench/"), Path(name)):
        if (folder / MANIFEST_FILE).is_file():
            return folder, None
    if is_hub_id(name):
        snapshot = Snapshot.open(name, MANIFEST_FILE)
        return snapshot.folder, snapshot
    fix = f"Run `malaria-bench build {Path(name).name} --raw DIR`, or pass the --root that it was built in."
    where = datasets_folder(root) / name if Path(name).name == name else name
    raise NotBuiltError(where, "is not a built dataset", fix)
