"""`push`: a built dataset or a finished run, to the Hugging Face Hub."""

import os
from pathlib import Path

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike
from malaria_bench.data.hub import push_dataset
from malaria_bench.data.store import NotBuiltError, datasets_folder, open_dataset


def push(source: PathLike, repo: str, *, public: bool = False, root: PathLike | None = None) -> str:
    """Upload a dataset, or a run's folder as a model, and return the repository's address."""
    name = os.fspath(source)
    if Path(name, "run.json").is_file():
        if Path(name).name == name and (datasets_folder(root) / name).is_dir():
            fix = f"Write ./{name} for the run, or malaria_bench/{name} for the dataset."
            raise InputError(name, "names both a run and a built dataset", fix)
        from malaria_bench.training.hub_runs import push_run  # imports torch

        return push_run(Path(name), repo, public=public)
    try:
        dataset = open_dataset(source, root)
    except NotBuiltError as error:
        fix = "Give the --out folder of `train`, or a dataset that `list` shows, with its --root."
        raise InputError(name, "is neither a run nor a built dataset", fix) from error
    return push_dataset(dataset, repo, public=public)
