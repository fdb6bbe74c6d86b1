"""Pushes a built dataset to the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, read_stored
from malaria_bench.core.progress import note
from malaria_bench.data.hub_client import hub_errors
from malaria_bench.data.manifest import CARD_FILE, DATASET_VERSION, MANIFEST_FILE, Manifest
from malaria_bench.data.store import open_dataset


def push(dataset: PathLike, repo: str, *, public: bool = False, root: PathLike | None = None) -> str:
    """Upload every config in one commit, tag it with the dataset's version, and return the repository's address."""
    stored, api = open_dataset(dataset, root), HfApi()
    manifest = stored.manifest
    # Named files only: the folder's own .gitignore would make the Hub ignore every shard.
    files = [CARD_FILE, MANIFEST_FILE, *_shards(manifest)]
    if stored.snapshot:
        stored.snapshot.fetch(files)
    for name in files:
        if not (stored.folder / name).is_file():
            raise InputError(stored.folder / name, "is missing", "Build the dataset again.")

    with hub_errors(repo):
        address = api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        repo = address.repo_id
        before = api.dataset_info(repo)
        if not public and not before.private:
            fix = "Make it private on the Hub, choose another --repo, or pass --public if you may share the photos."
            raise InputError(repo, "is public, so nothing was pushed", fix)

        stale = sorted(_earlier_shards(api, repo, before.sha, manifest.name) - set(files))
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, stored.folder / name) for name in files),
            *(CommitOperationDelete(name) for name in stale),
        ]
        message = f"{manifest.name} {manifest.version}"
        try:
            commit = api.create_commit(
                repo, operations, repo_type="dataset", commit_message=message, parent_commit=before.sha
            )
        except RuntimeError as error:  # how the client reports a failed upload
            fix = "Run the command again: files that arrived are not sent twice."
            raise InputError(repo, f"was not changed, as an upload failed ({error.__cause__ or error})", fix) from error
        _tag(api, repo, manifest.version, commit.oid)
        if public and before.private:
            api.update_repo_settings(repo, repo_type="dataset", private=False)
    return str(address)


def _shards(manifest: Manifest) -> list[str]:
    return [shard for config in manifest.configs.values() for split in config.splits.values() for shard in split.shards]


def _earlier_shards(api: HfApi, repo: str, commit: str | None, name: str) -> set[str]:
    """The shards of the last push. A repository that holds anything but this dataset is refused."""
    files = set(api.list_repo_files(repo, repo_type="dataset", revision=commit))
    fix = "Choose a new or empty repository as --repo."
    if MANIFEST_FILE not in files:
        if others := sorted(files - {".gitattributes", CARD_FILE}):
            raise InputError(repo, f"already holds other files, such as {others[0]}", fix)
        return set()
    path = Path(api.hf_hub_download(repo, MANIFEST_FILE, repo_type="dataset", revision=commit))
    earlier = read_stored(path, Manifest, DATASET_VERSION)
    if earlier.name != name:
        raise InputError(repo, f"holds the dataset {earlier.name!r}, not {name!r}", fix)
    return files.intersection(_shards(earlier))


def _tag(api: HfApi, repo: str, version: str, commit: str) -> None:
    if any(tag.name == version for tag in api.list_repo_refs(repo, repo_type="dataset").tags):
        tagged = api.dataset_info(repo, revision=version).sha
        if tagged == commit:
            return
        api.delete_tag(repo, repo_type="dataset", tag=version)
        note(f"The tag {version} moves to this push. What it named before is still at {repo}@{tagged}.")
    api.create_tag(repo, repo_type="dataset", tag=version, revision=commit)
