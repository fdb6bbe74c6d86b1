"""`train`: from a recipe and datasets to a finished run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench import __version__
from malaria_bench.core.detections import Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.progress import note
from malaria_bench.data.budgets import check_budget
from malaria_bench.data.store import StoredDataset, open_dataset
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import labelled_examples, merge_classes
from malaria_bench.training.finder import Finder
from malaria_bench.training.job import Job
from malaria_bench.training.recipes import Recipe, resolve_recipe
from malaria_bench.training.run import MACHINE_SETTINGS, Run, RunRecord
from malaria_bench.training.scale import measure_scale
from malaria_bench.training.sizing import ScaledFinder
from malaria_bench.training.threshold import TIME_SHARE, fit_count_threshold


def train(
    recipe: PathLike,
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    budget: int = 100,
    draw: int = 0,
    preset: str = "fast",
    max_time: float | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    root: PathLike | None = None,
) -> Path:
    """Train a recipe on the `train` split of each dataset, and return the run's folder.

    The same call again resumes a run that was killed, and leaves a finished one as it is.
    """
    resolved = resolve_recipe(
        recipe, preset, {**(settings or {}), **({} if max_time is None else {"max_time": max_time})}
    )
    check_budget(budget, draw)
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed {seed}", "is out of range", "Give a whole number from 0 to 4294967295.")
    datasets = _open_each_once(one_or_many(data), root)
    splits = [dataset.split("train") for dataset in datasets]
    classes = merge_classes([split.classes for split in splits])
    labelled = []
    for split in splits:
        if not (examples := labelled_examples(split, classes, budget, draw)):
            cause = f"has no annotated training field at a budget of {budget}%"
            raise InputError(split.used.name, cause, f"{resolved.name} needs boxes: raise --budget, or use other data.")
        labelled += examples

    chosen = resolved.settings
    compute = choose_compute(chosen.device, chosen.precision)
    nominal_sizes = {split.used.name: split.object_size for split in splits}
    scale = measure_scale(labelled, classes, nominal_sizes, chosen)
    provenance = Provenance(
        method=resolved.name,
        detector=chosen.detector,
        preset=preset,
        supervision=resolved.module.SUPERVISION,
        trained_on=tuple(split.used for split in splits),
        budget=budget,
        draw=draw,
        seed=seed,
        settings={key: value for key, value in msgspec.to_builtins(chosen).items() if key not in MACHINE_SETTINGS},
        code_version=__version__,
        hardware=compute.describe(),
    )
    run = Run(Path(out))
    run.check_is_ours()
    with run.locked():
        if run.holds(provenance):
            note(f"{run.folder} is already trained.")
            return run.folder
        record = RunRecord(provenance=provenance, classes=classes, scale=scale)
        run.start(record, resolved.to_toml())
        time_limit = chosen.max_time and chosen.max_time * (1 - TIME_SHARE * (budget == 100))
        # Validation boxes are labels too, and only the full budget has paid for them.
        job = Job(run, chosen, seed, compute, classes, scale, labelled, time_limit)
        _carry_out(job, resolved, record, datasets if budget == 100 else [])
    return run.folder


def _open_each_once(names: Sequence[PathLike], root: PathLike | None) -> list[StoredDataset]:
    datasets = sorted((open_dataset(name, root) for name in names), key=lambda dataset: dataset.name)
    if not datasets or len({dataset.name for dataset in datasets}) < len(datasets):
        raise InputError("--data", "names no dataset, or two of the same name", "Give each dataset once.")
    return datasets


def _carry_out(job: Job, recipe: Recipe, record: RunRecord, validated_on: Sequence[StoredDataset]) -> None:
    detector = recipe.module.train(job)
    splits = [dataset.split("validation") for dataset in validated_on if "validation" in dataset.split_names]
    if splits := [split for split in splits if any(field.annotated for field in split.fields)]:
        finder = ScaledFinder(Finder(detector, job.compute, job.settings), job.classes, job.scale)
        record = msgspec.structs.replace(
            record,
            threshold=fit_count_threshold(job, finder, splits),
            threshold_fitted_on=tuple(split.used for split in splits),
        )
    provenance = msgspec.structs.replace(record.provenance, train_seconds=round(job.clock.seconds, 1))
    job.run.finish(msgspec.structs.replace(record, provenance=provenance), detector)
