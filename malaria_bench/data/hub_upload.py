"""One commit to a Hub repository, which stays private unless it is asked otherwise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note
from malaria_bench.data.hub_client import hub_errors
from malaria_bench.data.manifest import CARD_FILE

CHOOSE_ANOTHER = "Choose a new or empty repository as --repo."


@dataclass(frozen=True, kw_only=True)
class Upload:
    repo_type: str
    files: Mapping[str, Path | bytes]  # by their names in the repository
    record_file: str  # by which an earlier push is known
    replaces: Callable[[Path], set[str]]  # from that push's record to its files; may refuse to replace them
    message: str
    tag: str | None = None

    def send(self, repo: str, *, public: bool) -> str:
        """Returns the repository's address."""
        api, kind = HfApi(), self.repo_type
        with hub_errors(repo):
            address = api.create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
            repo = address.repo_id
            before = api.repo_info(repo, repo_type=kind)
            if not public and not before.private:
                fix = "Make it private on the Hub, choose another --repo, or pass --public if you may share this."
                raise InputError(repo, "is public, so nothing was pushed", fix)
            commit = self._commit(api, repo, before.sha)
            if self.tag:
                self._tag(api, repo, self.tag, commit)
            if public and before.private:
                api.update_repo_settings(repo, repo_type=kind, private=False)
        note(f"Exactly this push is {repo}@{commit}.")
        return str(address)

    def _commit(self, api: HfApi, repo: str, parent: str | None) -> str:
        stale = sorted(self._earlier_files(api, repo, parent) - set(self.files))
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, content) for name, content in self.files.items()),
            *(CommitOperationDelete(name) for name in stale),
        ]
        try:
            return api.create_commit(
                repo, operations, repo_type=self.repo_type, commit_message=self.message, parent_commit=parent
            ).oid
        except RuntimeError as error:  # how the client reports a failed upload
            fix = "Run the command again: files that arrived are not sent twice."
            raise InputError(repo, f"was not changed, as an upload failed ({error.__cause__ or error})", fix) from error

    def _earlier_files(self, api: HfApi, repo: str, commit: str | None) -> set[str]:
        files = set(api.list_repo_files(repo, repo_type=self.repo_type, revision=commit))
        if self.record_file in files:
            record = api.hf_hub_download(repo, self.record_file, repo_type=self.repo_type, revision=commit)
            return files & self.replaces(Path(record))
        if others := sorted(files - {".gitattributes", CARD_FILE}):
            raise InputError(repo, f"already holds other files, such as {others[0]}", CHOOSE_ANOTHER)
        return set()

    def _tag(self, api: HfApi, repo: str, name: str, commit: str) -> None:
        if any(tag.name == name for tag in api.list_repo_refs(repo, repo_type=self.repo_type).tags):
            tagged = api.repo_info(repo, repo_type=self.repo_type, revision=name).sha
            if tagged == commit:
                return
            api.delete_tag(repo, repo_type=self.repo_type, tag=name)
            note(f"The tag {name} moves to this push. What it named before is still at {repo}@{tagged}.")
        api.create_tag(repo, repo_type=self.repo_type, tag=name, revision=commit)
