"""What shapes a run beyond its provenance, so that a run is never kept, resumed or scored once that has changed."""

from collections.abc import Sequence
from contextlib import suppress

from malaria_bench.core.errors import InputError
from malaria_bench.data.store import StoredDataset
from malaria_bench.report.entries import digest
from malaria_bench.training.plugins import plugin_source
from malaria_bench.training.recipes import Recipe
from malaria_bench.training.run import RunRecord


def other_inputs(recipe: Recipe, datasets: Sequence[StoredDataset], budget: int) -> dict[str, str]:
    """Of the sources and then any target."""
    return {
        "plug-in code": plugin_digest(recipe),
        "object size": str([each.split("train").object_size for each in datasets]),
        "validation data": str([each.fingerprint("validation") for each in datasets]) if budget == 100 else "",
    }


def plugin_digest(recipe: Recipe) -> str:
    """Empty where the method and the detector are ours."""
    code = plugin_source(recipe.method.name) + plugin_source(recipe.settings.detector)
    return digest(code) if code else ""


def sample_digests(dataset: StoredDataset) -> dict[str, str]:
    """Which samples each split holds, in a form that names none. No split is downloaded for this."""
    digests = {}
    for name in ["train"] if dataset.snapshot else dataset.split_names:
        with suppress(InputError):  # the test split may have been kept off this machine
            digests[name] = _of_samples(dataset, name)
    return digests


def check_same_patients(record: RunRecord, dataset: StoredDataset, split: str) -> None:
    """For a build whose training split is not the run's. Samples change splits when others, or diagnoses, are added."""
    then, names = record.samples.get(dataset.name), [name for name in (split, "train") if name in dataset.split_names]
    if then and not any(_of_samples(dataset, name) == then.get(name) for name in names):
        cause = f"has been split anew since the run was trained, so {split} may hold its training samples"
        raise InputError(dataset.name, cause, "Train again. If this is other data, build it under another name.")


def _of_samples(dataset: StoredDataset, split: str) -> str:
    return digest(sorted({field.sample_id for field in dataset.split(split).fields}))
