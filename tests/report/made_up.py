"""Entries with made-up scores, for testing folding, ranking and layout apart from the evaluator."""

import hashlib

import numpy as np

from malaria_bench.core.detections import DataUsed, Provenance
from malaria_bench.report.entries import Entry, add_entry
from malaria_bench.report.scores import Scores

PREDICTIONS = b"never read: these datasets are not built"


def split(name, which="test", **changes):
    fingerprint = hashlib.sha256(f"{name}/{which}".encode()).hexdigest()
    return DataUsed(**{"name": name, "split": which, "version": "1.0.0", "fingerprint": fingerprint} | changes)


def scores(ap50):
    rng = np.random.default_rng(int(ap50 * 1e6))
    ious, true = np.arange(10, 96, 5) / 100, rng.poisson(4, 100) * rng.integers(0, 4, 100)
    pairs, fields = np.unique([true, rng.poisson(true * ap50 + 0.2)], axis=1, return_counts=True)
    return Scores(
        fields=100,
        samples=20,
        ap50=ap50,
        ap50_low=max(ap50 - 0.05, 0),
        ap50_high=min(ap50 + 0.04, 1),
        ap75=ap50 / 2,
        ap=ap50 * 0.55,
        count_r2=ap50 - 0.1,
        count_pearson_r2=ap50,
        sample_auc=0.5 + ap50 / 2,
        ap_by_iou=[(float(iou), float(ap50 * 1.08 / (1 + np.exp((iou - 0.74) * 11)))) for iou in ious],
        precision=[float(1 / (1 + np.exp((recall - ap50) * 12))) for recall in np.linspace(0, 1, 101)],
        counts=[(int(a), int(b), int(n)) for a, b, n in zip(*pairs, fields, strict=True)],
        roc=[(0, 0), (0, ap50), (0.25, ap50), (0.25, 1), (1, 1)],
    )


def entry(method="vanilla", ap50=0.5, *, test="iml", train=None, target=None, origin="real", **run):
    tested_on = split(test, origin=origin) if isinstance(test, str) else test
    sources = [train or tested_on.name] if not isinstance(train, list) else train
    provenance = Provenance(
        method=method,
        trained_on=tuple(split(each, "train", origin=origin) if isinstance(each, str) else each for each in sources),
        target=target and split(target, "train", origin=origin),
        **{"supervision": ("boxes",), "detector": "fast", "preset": "fast", "settings": {"max_time": 180}} | run,
    )
    sha256 = hashlib.sha256(PREDICTIONS).hexdigest()
    return Entry(provenance=provenance, tested_on=tested_on, predictions_sha256=sha256).with_scores(scores(ap50))


def store(folder, entries):
    return [add_entry(folder, each, PREDICTIONS, replace=False) for each in entries]


def label_efficiency(tests=("ibadan", "chittagong-1", "chittagong-2")):
    methods = {"vanilla": (0.1, ("boxes",)), "semisl": (0.2, ("boxes", "unlabelled photos"))}
    methods["milca"] = (0.4, ("boxes", "diagnoses"))
    return [
        entry(
            method,
            start + (0.7 - start) * (budget / 100) ** 0.5 + 0.02 * draw - 0.04 * place,
            test=test,
            train=["ibadan", "chittagong-1"],
            budget=budget,
            draw=draw,
            supervision=supervision if budget else supervision[1:],
        )
        for place, test in enumerate(tests)
        for method, (start, supervision) in methods.items()
        for budget in (0, 5, 10, 25, 50, 75, 100)
        if budget or method == "milca"
        for draw in range(3)
    ]


def magnification(detectors=("fcos", "retinanet", "yolov3", "faster-rcnn")):
    powers = (1000, 400, 100)
    return [
        entry("vanilla", 0.6 - 0.2 * abs(down - across) - 0.05 * down + 0.03 * place, detector=detector, **data)
        for place, detector in enumerate(detectors)
        for down, trained in enumerate(powers)
        for across, tested in enumerate(powers)
        for data in [{"train": f"m5:hcm-{trained}x", "test": f"m5:hcm-{tested}x"}]
    ]


def adaptation():
    fast = {"source-only": 0.3, "fourier": 0.26, "mean-teacher": 0.55, "registered": 0.68, "oracle": 0.7}
    heavy = {"source-only": 0.2, "da-faster": 0.25, "strong-weak": 0.3, "prototype-alignment": 0.22, "oracle": 0.6}
    heavy |= {"fake-target": 0.4, "ranking": 0.42, "triplet": 0.44, "ranking-triplet": 0.45}
    data = {"train": "sim:hcm-1000x", "target": "sim:lcm-1000x", "test": "sim:lcm-1000x", "origin": "simulated"}
    return [
        entry(method, ap50 + 0.02 * seed, detector=detector, seed=seed, supervision=supervision, **data)
        for detector, methods in {"fast": fast, "faster-rcnn": heavy}.items()
        for method, ap50 in methods.items()
        for supervision in [("boxes", "pairing") if method == "registered" else ("boxes",)]
        for seed in (-1, 0, 1)
    ]


HOSTILE_NAMES = ["<script>alert(1)</script>", "=1+1", "a|b_c", "$x$", "_x", r"$\frac$ {%", "[b]*x*[/b]", '@a,"b"']


def hostile():
    """Every such name in every track."""
    tracks = [{"budget": 5}, {"train": "m5:hcm-1000x", "test": "m5:hcm-400x"}, {"target": "lacuna", "test": "lacuna"}]
    return [entry(name, 0.05 + 0.1 * place, **track) for place, name in enumerate(HOSTILE_NAMES) for track in tracks]
