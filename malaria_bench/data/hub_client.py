"""Fetching from the Hugging Face Hub into its cache, and the client's failures in our words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from malaria_bench.core.errors import InputError

_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)


@contextmanager
def hub_errors(where: object) -> Iterator[None]:
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    log_in = "Log in with `hf auth login`, using a token that has access to it."
    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(where, "is not a Hub id", "Write it as OWNER/NAME.") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(where, "names a revision that the Hub lacks", "Give a version or commit after @.") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(where, "is not on the Hub, or is private", f"Check the name. {log_in}") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        cause = f"was refused by the Hub ({status} {error.server_message or error.response.reason_phrase})"
        raise InputError(where, cause, log_in if status in (401, 403) else "Run the command again.") from error
    except (httpx.HTTPError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError) as error:
        raise InputError(where, "needs the Hub, which cannot be reached", "Check the connection.") from error


@dataclass(frozen=True)
class Snapshot:
    """One commit of a Hub repository. Its folder holds only the files that were asked for."""

    repo: str
    repo_type: str
    folder: Path

    @classmethod
    def open(cls, hub_id: str, record: str, *others: str, repo_type: str = "dataset") -> "Snapshot":
        """Pin `OWNER/NAME[@REVISION]` to a commit, and fetch `record` and whichever `others` it has.

        Offline, the cache answers.
        """
        repo, _, revision = hub_id.partition("@")
        try:
            folder = _download(repo, repo_type, revision or None, [record, *others])
        except InputError as error:
            raise InputError(hub_id, f"is not a folder here, and {error.cause}", error.fix) from error
        if not (folder / record).is_file():
            raise InputError(hub_id, f"is on the Hub, but has no {record}", "Upload it with `malaria-bench push`.")
        return cls(repo, repo_type, folder)

    def fetch(self, files: Sequence[str]) -> None:
        if missing := [name for name in files if not (self.folder / name).is_file()]:
            _download(self.repo, self.repo_type, self.folder.name, missing)
        for name in missing:
            if not (self.folder / name).is_file():
                raise InputError(self.repo, f"lacks {name}", "Check the connection, or push it again.")


def _download(repo: str, repo_type: str, revision: str | None, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with hub_errors(repo):
        return Path(snapshot_download(repo, repo_type=repo_type, revision=revision, allow_patterns=files))


def is_hub_id(name: str) -> bool:
    """Whether `name` is `OWNER/NAME[@REVISION]` rather than a path. A local folder called OWNER makes it a path."""
    match = _HUB_ID.fullmatch(name)
    if match is None:
        return False
    owner = name.partition("/")[0]
    return match["revision"] is not None or not (owner == "malaria_bench" or Path(owner).exists())
