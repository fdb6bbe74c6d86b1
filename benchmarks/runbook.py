"""Estimates the GPU time of the papers' studies, for docs/runbook.md. Operations are counted, and speeds are assumed.

python benchmarks/runbook.py [--tflops 30] [--step-seconds 0.1] [--photos-per-second 30]
"""

import argparse
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from malaria_bench.core.labels import Classes
from malaria_bench.models.bag_classifiers import ClassifierPlan, create_classifier
from malaria_bench.models.translators import NETWORKS
from malaria_bench.training.detectors import create_detector
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.scale import Scale

SIDE = 256
TRAINING = 3  # a backward pass costs two forward ones
OVERLAP = 1.4  # of the windows in which a large photo is predicted
IBADAN, PHONE = 2560 * 2160 / 1e6, 4032 * 3024 / 1e6  # megapixels


class Part(NamedTuple):
    name: str
    times: float
    gflop: float
    steps: float = 0
    photos_read: float = 0


def paper(recipe):
    return resolve_recipe(recipe, "paper").settings


def count():
    """Each network's forward GFLOP for a megapixel, and its weights' megabytes."""
    classes = Classes(("ring", "trophozoite", "schizont", "gametocyte"))
    names = ("retinanet", "fcos", "yolov3", "faster-rcnn")
    networks = {name: create_detector(paper(name), classes, Scale(64, ()), pretrained=False) for name in names}
    networks["vgg16"] = create_classifier(ClassifierPlan("max", paper("milca").bag_backbone, 224, 4), pretrained=False)
    networks |= {name: make() for name, make in zip(("generator", "critic"), NETWORKS["full"], strict=True)}
    counted = {}
    for name, network in networks.items():
        forward = getattr(network, "look", network)  # Faster R-CNN's, up to its proposals
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            forward(torch.zeros(1, 3, SIDE, SIDE))
        megabytes = 4 * sum(each.numel() for each in network.parameters()) / 1e6
        counted[name] = counter.get_total_flops() / 1e9 / (SIDE**2 / 1e6), megabytes
    return counted


def milca(per_megapixel):
    retinanet, vgg = per_megapixel["retinanet"], per_megapixel["vgg16"]
    settings = paper("milca")
    ibadan, chittagong, boxed_ibadan, boxed_chittagong = 0.6 * 29_900, 0.6 * 4155, 150, 0.6 * 3014
    photos, boxed_photos = ibadan + chittagong, boxed_ibadan + boxed_chittagong
    shrunk = PHONE * (42.5 / 80) ** 2  # `vanilla` and `semisl` bring Chittagong-1 to Ibadan's scale
    every, every_shrunk = (ibadan * IBADAN + chittagong * each for each in (PHONE, shrunk))
    boxed, boxed_shrunk = (boxed_ibadan * IBADAN + boxed_chittagong * each for each in (PHONE, shrunk))
    mean_budget = (3 * (0.05 + 0.1 + 0.25 + 0.5 + 0.75) + 1) / 16
    tested = 0.3 * 29_900 + 0.3 * 4155 + 1883
    tested_pixels = 0.3 * 29_900 * IBADAN + (0.3 * 4155 + 1883) * PHONE

    def fitted(name, times, megapixels, read, epochs=settings.epochs):
        steps = epochs * megapixels * 1e6 / settings.tile**2 / settings.batch
        return Part(name, times, TRAINING * epochs * megapixels * retinanet, steps, epochs * read)

    # One classifier on every sample, and three on two folds each. Chittagong-1's samples have fewer photos than a bag.
    bags = 3 * settings.bag_epochs * 0.6 * (299 + 200)
    tiles = 3 * settings.bag_epochs * (0.6 * 299 * settings.bag_size + chittagong)
    looks = (1 + settings.icam_rounds) / 2
    return [
        Part("Bag classifier, with its folds", 1, vgg * (TRAINING * tiles * 0.224**2 + every), bags, tiles + photos),
        Part("Activation maps", 1, looks * every * vgg, 0, photos),
        fitted("Raw and bootstrapped detectors", 2, every, photos),
        Part("MILCA's pseudo-labels", 1, OVERLAP * every * retinanet, 0, photos),
        fitted("Fine-tuning", 32, mean_budget * boxed, mean_budget * boxed_photos, settings.fine_tune_epochs),
        fitted("`vanilla`, and `semisl`'s teacher", 32, mean_budget * boxed_shrunk, mean_budget * boxed_photos),
        Part("`semisl`'s pseudo-labels", 16, OVERLAP * every_shrunk * retinanet, 0, photos),
        fitted("`semisl`'s student", 16, every_shrunk, photos),
        Part("Boxes on the test sets", 66, OVERLAP * tested_pixels * retinanet, 0, tested),
        Part("Sample scores on the test sets", 34, tested_pixels * vgg, 0, tested),
    ]


def m5(per_megapixel):
    def view(recipe):
        long, short = paper(recipe).whole_view
        megapixels = min(long, short * 4 / 3) ** 2 * 3 / 4 / 1e6
        regions = 512 * 2 * (256 * 7 * 7 + 1024) * 1024 / 1e9 if recipe == "faster-rcnn" else 0  # two dense layers
        return megapixels, TRAINING * (megapixels * per_megapixel[recipe] + regions)

    def fitted(name, times, recipe="faster-rcnn", views=None, translated=0):
        settings, (megapixels, gflop) = paper(recipe), view(recipe)
        steps = settings.epochs * 836 / settings.batch
        step = (views or settings.batch) * gflop + translated * megapixels * per_megapixel["generator"]
        return Part(name, times, steps * step, steps)

    steps = paper("fake-target").cyclegan_epochs * 836
    step = TRAINING * 6 * (per_megapixel["generator"] + per_megapixel["critic"]) * 0.256**2
    detectors = [fitted(f"`{name}`", 3, name) for name in ("fcos", "retinanet", "yolov3", "faster-rcnn")]
    return detectors, [
        Part("CycleGAN", 3, steps * step, steps),
        fitted("The source stage, `source-only`, `oracle`, `fourier`, `registered`, `mean-teacher`", 18),
        fitted("`prototype-alignment`, `strong-weak`, `da-faster`", 9, views=4),
        fitted("`fake-target`", 3, translated=2),
        fitted("`ranking`, `triplet`, `ranking-triplet`", 9, views=6, translated=4),
        fitted("`contrastive`", 3, views=10),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tflops", type=float, default=30)
    parser.add_argument("--step-seconds", type=float, default=0.1)
    parser.add_argument("--photos-per-second", type=float, default=30)
    speed, counted = parser.parse_args(), count()
    print("| Network | Forward GFLOP a megapixel | Weights, MB |\n|---|--:|--:|")
    for name, (gflop, megabytes) in counted.items():
        print(f"| `{name}` | {gflop:,.0f} | {megabytes:.0f} |")

    per_megapixel = {name: gflop for name, (gflop, _) in counted.items()}
    for parts in (milca(per_megapixel), *m5(per_megapixel)):
        print("\n| Part | PFLOP | Steps | Photos read | Hours each | Times | Hours |\n|---|--:|--:|--:|--:|--:|--:|")
        total = 0
        for name, times, gflop, steps, read in parts:
            hours = max(gflop / 1e3 / speed.tflops, steps * speed.step_seconds, read / speed.photos_per_second) / 3600
            total += times * hours
            counts = " | ".join(f"{float(f'{each:.2g}'):,.0f}" if each else "" for each in (gflop / 1e6, steps, read))
            print(f"| {name} | {counts} | {hours:.1f} | {times} | {times * hours:.0f} |")
        print(f"| All | | | | | | {total:,.0f} |")


if __name__ == "__main__":
    main()
