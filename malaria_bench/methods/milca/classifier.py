"""Stage 1: the bag classifier, cross-validated over the dataset's three folds and then trained on every sample."""

import statistics
from functools import partial
from typing import Any

import numpy as np
import torch

from malaria_bench.core.files import write_json
from malaria_bench.core.progress import note
from malaria_bench.data.splits import FOLDS
from malaria_bench.methods.milca.bags import Bags, SpotBags, TileBags
from malaria_bench.methods.milca.settings import MilcaSettings
from malaria_bench.models.bag_classifiers import ClassifierPlan, TileClassifier, create_classifier
from malaria_bench.scoring.clinical import LOW_PARASITEMIA, roc_auc
from malaria_bench.training.diagnosis import Diagnoser
from malaria_bench.training.examples import Sample
from malaria_bench.training.job import Job
from malaria_bench.training.processes import on_leader
from malaria_bench.training.stages import Span, map_in_time

READING_SHARE = 0.6  # of the stage, at most, where features are stored


def train_classifier(job: Job, settings: MilcaSettings, until: float) -> None:
    bags, start = _bags(job, settings, until)
    edges = np.linspace(start, until, FOLDS + 2).tolist()
    classifier = bags.train("classifier", range(len(bags.samples)), (edges[0], edges[1]))
    Diagnoser(classifier, job.compute).save(job.run.folder)
    folds = [_validate(job, bags, fold, (edges[fold + 1], edges[fold + 2])) for fold in range(FOLDS)]
    aucs = [fold["auc"] for fold in folds if fold["auc"] is not None]
    mean, spread = statistics.mean(aucs) if aucs else None, statistics.stdev(aucs) if len(aucs) > 1 else None
    on_leader(write_json)(job.run.folder / "cross-validation.json", {"auc": mean, "auc_sd": spread, "folds": folds})
    if aucs:
        note(f"The bag classifier's AUC, by fold: {', '.join(f'{auc:.3f}' for auc in aucs)}.")


def _bags(job: Job, settings: MilcaSettings, until: float) -> tuple[Bags, float]:
    """The bags, and the share of the run at which training on them is to start."""
    plan = ClassifierPlan(settings.bag_pooling, settings.bag_backbone, settings.bag_tile, settings.bag_top_k)
    diagnosed = [sample for sample in job.samples if sample.label is not None]
    torch.manual_seed(job.seed)
    with job.clock.paused():
        untrained = create_classifier(plan, pretrained=settings.pretrained)
    if isinstance(untrained, TileClassifier):
        return TileBags(job, settings, diagnosed, untrained), 0.0
    return SpotBags(job, settings, diagnosed, untrained, until * READING_SHARE), until * READING_SHARE


def _validate(job: Job, bags: Bags, fold: int, span: Span) -> dict[str, Any]:
    held = [index for index, sample in enumerate(bags.samples) if sample.fold == fold]
    others = [index for index, sample in enumerate(bags.samples) if sample.fold != fold]
    if not (held and others):
        return {"auc": None}
    classifier = bags.train(f"fold-{fold}", others, (span[0], span[1] - (span[1] - span[0]) / 4))
    shuffled = np.random.default_rng(0).permutation(held).tolist()
    scores = map_in_time(job, span[1], partial(bags.score, classifier), shuffled, f"Scoring fold {fold}", fewest=1)
    return _figures([bags.samples[index] for index in shuffled[: len(scores)]], np.array(scores))


def _figures(samples: list[Sample], scores: np.ndarray) -> dict[str, Any]:
    positive = np.array([sample.label == 1 for sample in samples])
    low = positive & (np.array([sample.parasitemia for sample in samples], float) < LOW_PARASITEMIA)
    return {
        "auc": roc_auc(scores, positive, ~positive),
        "low_parasitemia_auc": roc_auc(scores, low, ~positive),
        "accuracy": float(((scores >= 0.5) == positive).mean()),
        "labels": positive.astype(int).tolist(),
        "scores": scores.round(5).tolist(),
    }
