"""A finished run as a model on the Hugging Face Hub."""

import re
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, read_stored
from malaria_bench.core.progress import note
from malaria_bench.data.hub_client import Snapshot, is_hub_id
from malaria_bench.data.manifest import CARD_FILE
from malaria_bench.training.run import CLASSIFIER_PLAN, CLASSIFIER_WEIGHTS, RUN_VERSION, Run, RunRecord

_RECORD, _WEIGHTS = Run(Path()).record_file.name, Run(Path()).weights_file.name
# What `predict` reads, and no more: the log and the pseudo-labels name folders and patients' photos.
_NETWORKS = (_WEIGHTS, CLASSIFIER_PLAN, CLASSIFIER_WEIGHTS)
_PATH = re.compile(r"(?!hf[-_]hub:).*[/\\]", re.DOTALL)


def find_run(run: PathLike) -> Run:
    """A run's folder, or `OWNER/NAME[@REVISION]` fetched into the Hub's cache."""
    if not isinstance(run, str) or Path(run).exists() or not is_hub_id(run):
        return Run(Path(run))
    snapshot = Snapshot.open(run, _RECORD, *_NETWORKS, repo_type="model")
    note(f"Using {snapshot.repo}@{snapshot.folder.name} from the Hub.")
    return Run(snapshot.folder)


def push_run(folder: Path, repo: str, *, public: bool) -> str:
    from malaria_bench.data.hub_upload import Upload  # these two would slow down every `predict`
    from malaria_bench.training.model_card import model_card

    run = Run(folder)
    record = _shareable(run)
    if not run.weights_file.is_file():
        raise InputError(run.weights_file, "is missing", "Copy the run again, or train it again.")
    files: dict[str, Path | bytes] = {name: folder / name for name in _NETWORKS if (folder / name).is_file()}
    files[_RECORD] = msgspec.json.format(msgspec.json.encode(record))
    files[CARD_FILE] = model_card(record, repo).encode()

    def earlier_networks(earlier: Path) -> set[str]:
        read_stored(earlier, RunRecord, RUN_VERSION)  # another tool's run.json is refused
        return set(_NETWORKS)

    message = f"{record.provenance.method} on {', '.join(used.name for used in record.provenance.trained_on)}"
    upload = Upload(repo_type="model", files=files, record_file=_RECORD, replaces=earlier_networks, message=message)
    return upload.send(repo, public=public)


def _shareable(run: Run) -> RunRecord:
    record = run.read_finished()
    settings = _without_paths(record.provenance.settings)
    for key in (key for key, value in record.provenance.settings.items() if value != settings[key]):
        if key.endswith("backbone"):
            cause = f"takes its {key} from a folder, so it could not be loaded on another machine"
            raise InputError(run.folder, cause, "Train it with a backbone that timm knows by name.")
        note(f"The setting {key} holds a path, which is left out.")
    return msgspec.structs.replace(record, provenance=msgspec.structs.replace(record.provenance, settings=settings))


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_paths(each) for each in value]
    return "(a local path)" if isinstance(value, str) and _PATH.match(value) else value
