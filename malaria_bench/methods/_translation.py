"""M5's adaptation: a detector trained on the source is fine-tuned on source photos in the target's look."""

from collections.abc import Callable
from functools import partial
from typing import cast

from torch import Tensor

from malaria_bench.methods._cyclegan import CycleGanSettings, Translator, learn_translation, shapes_translation
from malaria_bench.models.detector import Detector
from malaria_bench.training.gradients import StepLosses
from malaria_bench.training.job import Job
from malaria_bench.training.method import SharedStages
from malaria_bench.training.pairs import PairBatch, Pairs, PairWindow, check_enough_pairs
from malaria_bench.training.run import Run
from malaria_bench.training.settings import Share
from malaria_bench.training.shared import shared_stage
from malaria_bench.training.stages import Span
from malaria_bench.training.supervised import fit_boxes, new_detector
from malaria_bench.training.weights import load_weights, save_weights

# Takes the detector, fakes and the real target views of the same regions, row by row.
PairLosses = Callable[[Detector, Tensor, Tensor], dict[str, Tensor]]


class TranslationSettings(CycleGanSettings, frozen=True, kw_only=True):
    source_share: Share  # of `steps` or `max_time`; fine-tuning has what this and the CycleGAN leave

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cyclegan_share + self.source_share >= 1:
            raise ValueError("`cyclegan_share` and `source_share` leave nothing for fine-tuning")


class PairedTranslationSettings(TranslationSettings, frozen=True, kw_only=True):
    pair_batch: PairBatch
    pair_window: PairWindow


def _shapes_source(setting: str) -> bool:
    return setting in TranslationSettings.__struct_fields__


def shared_stages(_: TranslationSettings) -> SharedStages:
    return [("cyclegan", shapes_translation), ("source", _shapes_source)]


def train_on_fakes(job: Job, pair_losses: PairLosses | None = None) -> Detector:
    settings = cast(TranslationSettings, job.settings)
    if pair_losses:
        check_enough_pairs(job.pairs)
    translator = learn_translation(job)
    source_ends = settings.cyclegan_share + settings.source_share
    detector = _source_detector(job, (settings.cyclegan_share, source_ends))
    extra = _on_pairs(job, translator, partial(pair_losses, detector)) if pair_losses else None
    fakes = [translator.fake(example) for example in job.labelled]
    return fit_boxes(job, "fine-tuning", detector, fakes, span=(source_ends, 1), extra=extra)


def _source_detector(job: Job, span: Span) -> Detector:
    """Shared too, so that methods which differ only in their fine-tuning start it from the same weights."""

    def make(stage: Job) -> None:
        save_weights(stage.run.weights_file, fit_boxes(stage, "source", new_detector(stage), job.labelled, span=span))

    folder = shared_stage(job, "source", make, _shapes_source)
    return load_weights(Run(folder).weights_file, new_detector(job))


def _on_pairs(job: Job, translator: Translator, losses: Callable[[Tensor, Tensor], dict[str, Tensor]]) -> StepLosses:
    settings = cast(PairedTranslationSettings, job.settings)
    faked = [(translator.fake(source), target) for source, target in job.pairs]
    pairs = Pairs(job, faked, settings.pair_batch, settings.pair_window)
    return lambda _, rng: losses(*map(job.compute.images, pairs.batch(rng)))
