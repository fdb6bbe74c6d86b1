"""Pushes a built dataset to the Hugging Face Hub."""

from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_stored
from malaria_bench.data.hub_upload import CHOOSE_ANOTHER, Upload
from malaria_bench.data.manifest import CARD_FILE, DATASET_VERSION, MANIFEST_FILE, Manifest
from malaria_bench.data.store import StoredDataset


def push_dataset(dataset: StoredDataset, repo: str, *, public: bool) -> str:
    """Upload every config in one commit, tagged with the dataset's version."""
    manifest = dataset.manifest
    # Named files only: the folder's own .gitignore would make the Hub ignore every shard.
    files = {name: dataset.folder / name for name in (CARD_FILE, MANIFEST_FILE, *_shards(manifest))}
    if dataset.snapshot:
        dataset.snapshot.fetch(list(files))
    for path in files.values():
        if not path.is_file():
            raise InputError(path, "is missing", "Build the dataset again.")

    def earlier_shards(record: Path) -> set[str]:
        earlier = read_stored(record, Manifest, DATASET_VERSION)
        if earlier.name != manifest.name:
            raise InputError(repo, f"holds the dataset {earlier.name!r}, not {manifest.name!r}", CHOOSE_ANOTHER)
        return set(_shards(earlier))

    return Upload(
        repo_type="dataset",
        files=files,
        record_file=MANIFEST_FILE,
        replaces=earlier_shards,
        message=f"{manifest.name} {manifest.version}",
        tag=manifest.version,
    ).send(repo, public=public)


def _shards(manifest: Manifest) -> list[str]:
    return [shard for config in manifest.configs.values() for split in config.splits.values() for shard in split.shards]
