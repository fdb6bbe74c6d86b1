"""`builders/<dataset>.toml`: all that is known about a dataset before its download is read."""

from typing import Annotated, Literal

import msgspec

from malaria_bench.core.catalog import find_toml
from malaria_bench.core.files import PathLike, read_toml
from malaria_bench.core.labels import Origin
from malaria_bench.data.download import Archive
from malaria_bench.data.manifest import Name

DEFAULT_CONFIG = "default"
DRAWN_MARK_FILE = "SYNTHETIC.json"  # in a download that is not real
EXPORT_MARK_FILE = ".malaria-bench-export"
SplitName = Literal["train", "validation", "test"]
Frame = Literal["stored", "upright"]  # which pixels boxes were drawn on, where a photo has an EXIF orientation


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Config(_Table, frozen=True):
    object_size: Annotated[float, msgspec.Meta(gt=0)] | None = None  # a parasite's nominal side in pixels


class Counts(_Table, frozen=True):
    """Totals over every config and split. `boxes` leaves crowds out."""

    fields: int | None = None
    annotated_fields: int | None = None
    samples: int | None = None
    boxes: dict[str, int] = {}


class Builder(_Table, frozen=True):
    reader: str = ""  # a module of `malaria_bench.sources`; never a path, so that no TOML file can run code
    version: Name = "1.0.0"
    title: str = ""
    description: str = ""
    homepage: str = ""
    citation: str = ""
    licence: str = "Not stated."
    confounds: tuple[str, ...] = ()
    origin: Origin = "real"

    classes: tuple[str, ...] = ()  # in category order; empty where the reader finds them in the files
    white_cells: tuple[str, ...] = ()
    partly_labelled: tuple[str, ...] = ()
    configs: dict[Name, Config] = {}  # the first is the default

    split_rule: str = ""  # for the card, where the split is not our 60 / 10 / 30
    split_samples: dict[SplitName, tuple[str, ...]] = {}  # a published split, as sample ids
    sample_photos: dict[str, tuple[str, ...]] = {}  # each sample's photos, by stem, where the download names no samples
    patient: str | None = None  # a pattern that finds the patient in a photo's path
    boxes_on: Frame | None = None

    expect: Counts = Counts()  # the full download: anything less is a partial build
    reported: Counts = Counts()  # what papers or other copies count: shown beside ours, never enforced
    archives: tuple[Archive, ...] = ()
    fetch_by_hand: str = ""  # what to fetch and from where, for a dataset with no `archives`


def read_builder(name_or_path: PathLike) -> Builder:
    return read_toml(find_toml("builders", name_or_path), Builder)
