"""A split as a `datasets.Dataset` whose photos stay in their shards, with no second copy in a cache."""

from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import datasets
import fsspec

from malaria_bench.data.schema import row_schema, to_table
from malaria_bench.data.store import StoredSplit, read_images

_last_images = lru_cache(maxsize=1)(read_images)  # a shard's name changes with its content


def read_address(address: str) -> bytes:
    """The photo that a row's `path` names."""
    shard, group, row = address.split("/")[-3:]
    return _last_images(Path(unquote(shard)), int(group))[int(row)]["bytes"].as_py()


class ShardFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Lets `datasets` open one photo of a shard as `malaria-bench://<shard>/<row group>/<row>`."""

    protocol = "malaria-bench"

    def _open(self, path: str, *_: Any, **__: Any) -> BytesIO:
        return BytesIO(read_address(path))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": len(self._open(path).getvalue())}


fsspec.register_implementation(ShardFileSystem.protocol, ShardFileSystem, clobber=True)


def as_dataset(split: StoredSplit, rows: list[int]) -> datasets.Dataset:
    """Those rows, as `load_dataset` gives them."""
    addresses = {
        shard: f"{ShardFileSystem.protocol}://{quote(str(shard.resolve()), safe='')}" for shard in split.shards
    }
    places = (split.places[row] for row in rows)
    images = [{"bytes": None, "path": f"{addresses[shard]}/{group}/{offset}"} for shard, group, offset in places]
    table = to_table([split.fields[row] for row in rows], images, row_schema(split.classes.names))
    return datasets.Dataset(table, split=datasets.NamedSplit(split.used.split))
