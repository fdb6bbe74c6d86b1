"""`train`: from a recipe and datasets to a finished run."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from malaria_bench import __version__
from malaria_bench.core.arguments import with_plain_numbers
from malaria_bench.core.detections import Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import PathLike, one_or_many
from malaria_bench.core.progress import note
from malaria_bench.core.ranks import here
from malaria_bench.data.budgets import check_budget
from malaria_bench.data.store import StoredDataset, StoredSplit, open_dataset
from malaria_bench.models.detector import Detector
from malaria_bench.training.cell_size import guess_size
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import bare_examples, merge_classes
from malaria_bench.training.finder import Finder
from malaria_bench.training.handed import hand_over
from malaria_bench.training.inputs import other_inputs, plugin_digest, sample_digests
from malaria_bench.training.job import Job
from malaria_bench.training.plugins import plugged_in
from malaria_bench.training.processes import check_alike, exchange, on_leader, together
from malaria_bench.training.recipes import Recipe, resolve_recipe
from malaria_bench.training.run import Run, RunRecord
from malaria_bench.training.scale import measure_scale
from malaria_bench.training.sizing import ScaledFinder
from malaria_bench.training.split_prediction import check_classes
from malaria_bench.training.threshold import TIME_SHARE, fit_count_threshold
from malaria_bench.training.unboxed_cameras import with_target, with_unlabelled


@with_plain_numbers
def train(
    recipe: PathLike,
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    target: PathLike | None = None,
    budget: int = 100,
    draw: int = 0,
    preset: str = "fast",
    max_time: float | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    root: PathLike | None = None,
    stages: PathLike | None = None,
    plugins: PathLike | Sequence[PathLike] = (),
) -> Path:
    """Train a recipe on the `train` split of each dataset, and return the run's folder.

    The same call again resumes a run that was killed, and leaves a finished one as it is. Under `torchrun`, every
    process makes this call, and they train one run.
    """
    with together(), plugged_in(plugins):
        limit = {} if max_time is None else {"max_time": max_time}
        resolved = resolve_recipe(recipe, preset, {**(settings or {}), **limit})
        check_budget(budget, draw)
        if not 0 <= seed < 2**32:
            raise InputError(f"--seed {seed}", "is out of range", "Give a whole number from 0 to 4294967295.")
        sources = _open_each_once(one_or_many(data), root)
        adapted_to = _open_target(resolved, target, sources, root)
        run = Run(Path(out))
        shared = Path(stages) if stages else run.folder.resolve().parent / "stages"
        _train(resolved, run, shared, sources, adapted_to, budget, draw, seed)
    return run.folder


def _open_each_once(names: Sequence[PathLike], root: PathLike | None) -> list[StoredDataset]:
    datasets = sorted((open_dataset(name, root) for name in names), key=lambda dataset: dataset.name)
    if not datasets or len({dataset.name for dataset in datasets}) < len(datasets):
        raise InputError("--data", "names no dataset, or two of the same name", "Give each dataset once.")
    return datasets


def _open_target(
    recipe: Recipe, name: PathLike | None, sources: Sequence[StoredDataset], root: PathLike | None
) -> StoredDataset | None:
    if name is None:
        if recipe.method.adapts:
            raise InputError(recipe.name, "adapts to a second dataset", "Name it with --target.")
        return None
    if not recipe.method.adapts:
        raise InputError(recipe.name, "takes no --target", "For no adaptation at all, train source-only.")
    target = open_dataset(name, root)
    if target.name in {source.name for source in sources}:
        raise InputError("--target", f"has the same name as --data, {target.name}", "Give another dataset or config.")
    return target


def _train(
    recipe: Recipe,
    run: Run,
    stages: Path,
    sources: Sequence[StoredDataset],
    target: StoredDataset | None,
    budget: int,
    draw: int,
    seed: int,
) -> None:
    settings, supervision = recipe.settings, recipe.method.supervision(recipe.settings)
    splits = [dataset.split("train") for dataset in sources]
    classes = merge_classes([split.classes for split in splits])
    target_split = target.split("train") if target else None
    if target_split:
        check_classes(classes, target_split)
    handed = hand_over(recipe.name, supervision, splits, target_split, classes, budget, draw)
    every = filter(None, [*splits, target_split])
    nominal_sizes = {split.used.name: settings.stated_size(split.object_size) for split in every}
    compute = choose_compute(settings.device, settings.precision)
    provenance = Provenance(
        method=recipe.name,
        detector=settings.detector,
        preset=recipe.preset,
        supervision=tuple(kind for kind in supervision if budget or kind != "boxes"),
        trained_on=tuple(split.used for split in splits),
        target=target_split.used if target_split else None,
        budget=budget,
        draw=draw,
        seed=seed,
        settings=settings.recorded(),
        code_version=__version__,
        hardware=exchange(compute.describe())[0],
    )
    check_alike(request=provenance, device=compute.device.type, precision=compute.precision)
    # Validation boxes are labels too, and only the full budget has paid for them.
    boxed = {example.dataset for example in handed.labelled} if budget == 100 else set()
    datasets = [*sources, *filter(None, [target])]
    validation = _annotated_validation([each for each in datasets if each.name in boxed])
    inputs = other_inputs(recipe, datasets, budget)
    on_leader(run.check_is_ours)()
    with run.locked() if here().leads else nullcontext():
        if on_leader(run.holds)(provenance, inputs):
            on_leader(run.tidy)()  # after a kill at the very end
            note(f"{run.folder} is already trained.")
            return
        scaled_by = handed.scaled_by(nominal_sizes) or bare_examples(splits[0])
        job = Job(
            run=run,
            settings=settings,
            seed=seed,
            compute=compute,
            classes=classes,
            scale=on_leader(measure_scale)(scaled_by, classes, nominal_sizes, settings, guess_size),
            provenance=provenance,
            stages=stages,
            plugin_digest=plugin_digest(recipe),
            file_names={(split.used.name, each.image_id): each.file_name for split in splits for each in split.fields},
            time_limit=settings.max_time and settings.max_time * (1 - TIME_SHARE * (budget == 100)),
            **vars(handed),
        )
        samples = {dataset.name: sample_digests(dataset) for dataset in datasets}
        record = RunRecord(provenance=provenance, classes=classes, scale=job.scale, inputs=inputs, samples=samples)
        on_leader(run.start)(record, recipe.to_toml())
        job = replace(job, scale=on_leader(with_unlabelled)(job, nominal_sizes))
        if target_split and "target boxes" not in supervision:
            job = replace(job, scale=on_leader(with_target)(job, bare_examples(target_split), nominal_sizes))
        _finish(job, record, job.compute.place(recipe.method.train(job)).eval(), validation)


def _annotated_validation(datasets: Sequence[StoredDataset]) -> list[StoredSplit]:
    splits = [dataset.split("validation") for dataset in datasets if "validation" in dataset.split_names]
    return [split for split in splits if any(field.annotated for field in split.fields)]


@on_leader
def _finish(job: Job, record: RunRecord, detector: Detector, validation: Sequence[StoredSplit]) -> None:
    decoys = detector.blueprint.classes.names[len(job.classes.names) :]
    record = msgspec.structs.replace(record, decoys=decoys, scale=job.scale)
    if validation:
        finder = ScaledFinder(Finder(detector, job.compute, job.settings), job.classes, job.scale)
        record = msgspec.structs.replace(
            record,
            threshold=fit_count_threshold(job, finder, validation),
            threshold_fitted_on=tuple(split.used for split in validation),
        )
    provenance = msgspec.structs.replace(job.provenance, train_seconds=round(job.clock.seconds, 1))
    job.run.finish(msgspec.structs.replace(record, provenance=provenance), detector)
