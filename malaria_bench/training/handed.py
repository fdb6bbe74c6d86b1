"""The photos and labels that each kind of supervision hands to a method. Nothing else reaches it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.labels import Classes
from malaria_bench.data.budgets import in_budget
from malaria_bench.data.store import StoredSplit
from malaria_bench.training.examples import Example, Sample, bare_examples, labelled_examples, samples_of

OF_THE_SOURCE = ("boxes", "unlabelled photos", "diagnoses")
OF_THE_TARGET = ("target photos", "pairing", "target boxes")


@dataclass
class Handed:
    labelled: list[Example] = field(default_factory=list)
    unlabelled: list[Example] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    target: list[Example] = field(default_factory=list)
    pairs: list[tuple[Example, Example]] = field(default_factory=list)

    def scaled_by(self, stated_sizes: Mapping[str, float | None]) -> list[Example]:
        """A method that starts from diagnoses prefers a stated size to its boxes, so that budgets share its stages."""
        if not self.samples:
            return self.labelled
        photos = [photo for sample in self.samples for photo in sample.photos]
        return photos + [example for example in self.labelled if not stated_sizes[example.dataset]]


def hand_over(
    method: str,
    supervision: Sequence[str],
    sources: Sequence[StoredSplit],
    target: StoredSplit | None,
    classes: Classes,
    budget: int,
    draw: int,
) -> Handed:
    known = OF_THE_SOURCE + OF_THE_TARGET * bool(target)
    if unknown := [kind for kind in supervision if kind not in known]:
        raise InputError(method, f"asks for {unknown[0]!r}, which it cannot be given", suggest(unknown[0], known))
    handed, boxless = Handed(), list[str]()
    for split in [*sources] * ("boxes" in supervision) + ([target] if target and "target boxes" in supervision else []):
        examples = labelled_examples(split, classes, budget, draw)
        handed.labelled += examples
        boxless += [split.used.name] * (not examples)
    if boxless and "diagnoses" not in supervision and not (handed.labelled and "unlabelled photos" in supervision):
        cause = f"has no annotated training field at a budget of {budget}%"
        raise InputError(boxless[0], cause, f"{method} needs boxes: raise --budget, or use other data.")
    for split in sources:
        if "unlabelled photos" in supervision:
            photos = zip(bare_examples(split), split.fields, strict=True)
            handed.unlabelled += [photo for photo, each in photos if not in_budget(each, budget, draw)]
        if "diagnoses" in supervision:
            handed.samples += samples_of(split)
    if "diagnoses" in supervision and not {0, 1} <= {sample.label for sample in handed.samples}:
        cause = f"{method} learns from diagnoses, and the training split lacks a positive or a negative sample"
        raise InputError(_names(sources), cause, "Build it with a samples.csv that gives both, or use other data.")
    if target and "target photos" in supervision:
        handed.target = bare_examples(target)
    if target and "pairing" in supervision:
        handed.pairs = _pair(method, handed.labelled, sources, target)
    return handed


def _pair(
    method: str, labelled: Sequence[Example], sources: Sequence[StoredSplit], target: StoredSplit
) -> list[tuple[Example, Example]]:
    region_of = {(split.used.name, each.image_id): each.region_id for split in sources for each in split.fields}
    views = zip(bare_examples(target), target.fields, strict=True)
    partner = {each.region_id: photo for photo, each in views if each.region_id is not None}
    pairs = [
        (each, partner[region]) for each in labelled if (region := region_of[each.dataset, each.image_id]) in partner
    ]
    if not pairs:
        cause = f"{method} needs paired views, and no training field shares a region_id with one of {target.used.name}"
        raise InputError(_names(sources), cause, "Use an unpaired method, such as mean-teacher or fake-target.")
    return pairs


def _names(splits: Sequence[StoredSplit]) -> str:
    return " + ".join(split.used.name for split in splits)
