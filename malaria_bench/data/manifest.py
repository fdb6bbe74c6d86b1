"""`manifest.json`: what a built dataset says about itself."""

import msgspec

from malaria_bench.core.labels import Origin

MANIFEST_FILE = "manifest.json"
DATASET_VERSION = 1
SPLITS = ("train", "validation", "test")


class SplitEntry(msgspec.Struct, frozen=True, kw_only=True):
    shards: tuple[str, ...]  # relative to the dataset's folder, in row order
    fields: int
    fingerprint: str


class ConfigEntry(msgspec.Struct, frozen=True, kw_only=True):
    splits: dict[str, SplitEntry]
    object_size: float | None = None  # a parasite's nominal side in pixels: declared, never measured from boxes


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = DATASET_VERSION
    name: str
    version: str
    origin: Origin = "real"
    partial: bool = False
    classes: tuple[str, ...]
    white_cells: tuple[str, ...] = ()
    partly_labelled: tuple[str, ...] = ()
    configs: dict[str, ConfigEntry]  # the first is the default
