"""`manifest.json`: what a built dataset says about itself."""

from typing import Annotated

import msgspec

from malaria_bench.core.labels import Classes, Origin

MANIFEST_FILE = "manifest.json"
DATASET_VERSION = 1
SPLITS = ("train", "validation", "test")
CARD_FILE = "README.md"

# A manifest may come from a stranger: its names must stay inside the folders that they are joined to.
NAME_PATTERN = r"^\w[\w.-]*\Z"
Name = Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
_Shard = Annotated[str, msgspec.Meta(pattern=r"^(\w[\w.-]*/)*\w[\w.-]*\.parquet\Z")]


class SplitEntry(msgspec.Struct, frozen=True, kw_only=True):
    shards: tuple[_Shard, ...]  # relative to the dataset's folder, in row order
    fields: int
    fingerprint: str


class ConfigEntry(msgspec.Struct, frozen=True, kw_only=True):
    splits: dict[Name, SplitEntry]
    object_size: float | None = None  # a parasite's nominal side in pixels: declared, never measured from boxes
    leaks: tuple[str, ...] = ()  # one line for each photo that is in more than one split


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = DATASET_VERSION
    name: Name
    version: Name
    origin: Origin = "real"
    partial: bool = False
    classes: tuple[str, ...]
    white_cells: tuple[str, ...] = ()
    partly_labelled: tuple[str, ...] = ()
    configs: Annotated[dict[Name, ConfigEntry], msgspec.Meta(min_length=1)]  # the first is the default

    @property
    def class_roles(self) -> Classes:
        return Classes(self.classes, self.white_cells, self.partly_labelled)
