"""What training asks of every detector in the registry, at both sizes."""

from functools import cache

import numpy as np
import pytest
import torch

from malaria_bench.core.labels import Classes, Objects
from malaria_bench.models.detector import Blueprint
from malaria_bench.training.detectors import DETECTORS

CLASSES = Classes(("ring", "schizont", "wbc"))
IMAGES = torch.rand(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def objects(*rows):
    """Each row is x, y, width, height, category and whether it is a crowd."""
    table = np.array(rows, float).reshape(-1, 6)
    return Objects(table[:, :4], table[:, 4].astype(np.int64), table[:, 5].astype(bool))


@cache
def build(name, full_size=False, backbone="test_resnet"):
    torch.manual_seed(0)
    return DETECTORS[name](Blueprint(CLASSES, backbone, 20, pretrained=False, full_size=full_size))


@pytest.fixture(params=[(name, size) for name in DETECTORS for size in (False, True)], ids=str)
def detector(request):
    return build(*request.param).eval()


def loss(detector, *rows):
    torch.manual_seed(0)
    return sum(detector.losses(IMAGES, [objects(*rows)]).values())


@pytest.mark.parametrize("bfloat16", [False, True])
def test_awkward_boxes_give_finite_gradients_that_reach_the_heads(detector, bfloat16):
    tiny, huge, long = [31.9, 31.9, 0.2, 0.2, 1, 0], [-200, -200, 480, 480, 3, 0], [0, 10, 96, 2, 2, 0]
    off_tile, twin = [-30, 5, 34, 20, 1, 0], [60, 30, 20, 20, 2, 0]
    batch = [objects(), objects(tiny, huge, long, off_tile, twin, twin)]
    with torch.autocast("cpu", enabled=bfloat16):
        terms = detector.losses(IMAGES.repeat(2, 1, 1, 1), batch)
    assert {term.dtype for term in terms.values()} == {torch.float32}
    detector.zero_grad()
    sum(terms.values()).backward()
    assert all(each.grad.isfinite().all() for each in detector.parameters() if each.grad is not None)
    assert all(any(each.grad.any() for each in head.parameters()) for head in detector.heads())


@torch.no_grad()
def test_a_crowd_is_not_background_and_ignores_only_its_class(detector):
    crowds = [[-500, -500, 1000, 1000, category, 1] for category in (1, 2, 3)]
    assert loss(detector, *crowds) == 0
    assert 0 < loss(detector, crowds[2]) <= loss(detector)
    parasite = [30, 20, 20, 20, 1, 0]
    assert loss(detector, parasite, *crowds) > 0


@torch.no_grad()
def test_detections_are_not_capped_and_keep_to_the_lowest_score(detector):
    with torch.autocast("cpu"):
        (found,) = detector.detect(torch.rand(1, 3, 384, 384), 1e-9)
        (none,) = detector.detect(IMAGES, 0.999)
    assert len(found.scores) > 300  # torchvision stops at 100 or 300
    assert found.corners.dtype == found.scores.dtype == torch.float32
    assert set(found.categories.tolist()) <= {1, 2, 3}
    assert (none.corners.shape, len(none.categories), len(none.scores)) == ((0, 4), 0, 0)


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("backbone", ["mobilenetv3_small_050", "test_convnext"])
def test_other_backbones_fit(name, backbone):
    detector = build(name, backbone=backbone)
    assert loss(detector, [30, 20, 20, 20, 1, 0]).isfinite()
    assert detector.features(IMAGES).shape[2:] in {(64 // stride, 96 // stride) for stride in (8, 16, 32)}
