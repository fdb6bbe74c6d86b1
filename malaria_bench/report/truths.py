"""Finds the labels that entries were scored against: in built datasets, or kept with the leaderboard."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, atomic_file, read_stored, write_json
from malaria_bench.core.progress import note
from malaria_bench.data.manifest import DATASET_VERSION, MANIFEST_FILE, ConfigEntry, Manifest, SplitEntry
from malaria_bench.data.store import StoredDataset, StoredSplit, datasets_folder
from malaria_bench.formats.escaping import for_file_name

_KEPT = "truth"
_LABELS = "labels.parquet"


def _splits_in(parent: Path) -> dict[str, StoredSplit]:
    splits: dict[str, StoredSplit] = {}
    for path in sorted(parent.glob(f"[!.]*/{MANIFEST_FILE}")):
        try:
            manifest = read_stored(path, Manifest, DATASET_VERSION)
        except InputError as error:
            note(f"Skipping {error}")
            continue
        for config in manifest.configs:
            dataset = StoredDataset(path.parent, manifest, config)
            splits |= {split.used.fingerprint: split for split in map(dataset.split, dataset.split_names)}
    return splits


def built_splits(root: PathLike | None) -> dict[str, StoredSplit]:
    """By fingerprint: a dataset may be built under any name, and an entry's own words never lead to a path or host."""
    return _splits_in(datasets_folder(root))


def kept_splits(leaderboard: Path) -> dict[str, StoredSplit]:
    """Only drawn data: real labels are trusted from a build alone."""
    kept = _splits_in(leaderboard / _KEPT)
    return {fingerprint: split for fingerprint, split in kept.items() if split.used.origin == "synthetic"}


def keep_labels(leaderboard: Path, split: StoredSplit) -> None:
    """Store a drawn split as a dataset without photos. Drawing it again may not give the same bytes elsewhere."""
    used, classes = split.used, split.classes
    folder = leaderboard / _KEPT / f"{for_file_name(used.name)}-{for_file_name(used.fingerprint)[:8]}"
    columns = [name for name in pq.read_schema(split.shards[0]).names if name != "image"]
    labels = pa.concat_tables(pq.read_table(shard, columns=columns) for shard in split.shards)
    with atomic_file(folder / _LABELS) as scratch:
        pq.write_table(labels.replace_schema_metadata(), scratch, compression="zstd")
    entry = SplitEntry(shards=(_LABELS,), fields=len(labels), fingerprint=used.fingerprint)
    manifest = Manifest(
        name=used.name.partition(":")[0],
        version=used.version,
        origin=used.origin,
        partial=used.partial,
        classes=classes.names,
        white_cells=classes.white_cells,
        partly_labelled=classes.partly_labelled,
        configs={"default": ConfigEntry(splits={used.split: entry})},
    )
    write_json(folder / MANIFEST_FILE, manifest)
