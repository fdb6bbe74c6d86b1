import math

import numpy as np
import pytest
import torch

from malaria_bench.core.labels import Classes, Objects
from malaria_bench.models.centre_targets import centre_targets
from malaria_bench.models.centres import CentreDetector
from malaria_bench.models.detector import Blueprint

IMAGES = torch.zeros(1, 3, 32, 32)


def flat_detector(*outputs, rate_boxes=False):
    """A detector for two stages and white cells whose every cell gives `outputs`: 2 heats, a box, 3 classes."""
    classes = Classes(("ring", "schizont", "wbc"))
    detector = CentreDetector(Blueprint(classes, "resnet18", 16, pretrained=False, rate_boxes=rate_boxes))
    with torch.no_grad():
        detector.head.weight.zero_()
        detector.head.bias.copy_(torch.tensor(outputs or [0.0] * 9))
    return detector


def one(box, category=1, crowd=False):
    return [Objects(np.array([box], float), np.array([category]), np.array([crowd]))]


def test_an_empty_tile_costs_what_its_false_heat_costs():
    losses = flat_detector().losses(IMAGES, [Objects()])
    # 2 maps of 16 cells at a heat of one half: log 2, weighted by (1/2)².
    assert losses["heat"].item() == pytest.approx(32 * math.log(2) / 4)
    assert losses["box"].item() == losses["class"].item() == 0


def test_a_crowd_silences_its_own_map_inside_it():
    losses = flat_detector().losses(IMAGES, one([0, 0, 16, 32], category=3, crowd=True))
    assert losses["heat"].item() == pytest.approx(24 * math.log(2) / 4)


def test_box_and_class_losses_by_hand():
    # An 8 px box on a cell's middle. Its four neighbours have the heat e^-2, and each is off by one side.
    losses = flat_detector().losses(IMAGES, one([8, 8, 8, 8]))
    neighbours = 4 * math.exp(-2) / (1 + 4 * math.exp(-2))
    assert losses["box"].item() == pytest.approx(2 * math.log(2) + 2 * neighbours)
    assert losses["class"].item() == pytest.approx(math.log(2))  # two stages compete; the white cell does not


def test_a_centre_outside_the_tile_learns_no_box():
    targets = centre_targets(one([-22, 0, 40, 40]), [0], (4, 4), torch.device("cpu"))
    assert (targets.objects, len(targets.weights)) == (0, 0)
    assert targets.heat.max().item() == pytest.approx(math.exp(-0.5))


def test_a_peak_counts_once_under_its_likeliest_stage_and_there_is_no_cap():
    detector = flat_detector(0, -20, 0.25, 0, math.log(2), 0, math.log(3), 0, 9).eval()
    (found,) = detector.detect(torch.zeros(1, 3, 256, 256), 0.02)
    assert len(found.scores) == 2 * 32 * 32
    middle = (found.corners == torch.tensor([70.0, 76, 102, 92])).all(dim=1)
    assert found.categories[middle].tolist() == [1, 2]
    assert found.scores[middle].tolist() == pytest.approx([0.5 * 0.75**0.3, 0.5 * 0.25 * 0.3])


def test_a_box_learns_whether_it_fits_by_hand():
    # Every cell rates its 16 px box at 3 to 1. Around an 8 px box, each that learns has the IoU 1/4 or 1/9.
    detector = flat_detector(0, 0, 0, 0, 0, 0, math.log(3), 0, 0, 0, rate_boxes=True)
    neighbours = 4 * math.exp(-2) / (1 + 4 * math.exp(-2))
    fits = (1 - neighbours) / (1 + math.exp(12 * (1 / 2 - 1 / 4))) + neighbours / (1 + math.exp(12 * (1 / 2 - 1 / 9)))
    entropy = fits * math.log(4 / 3) + (1 - fits) * math.log(4)
    assert detector.losses(IMAGES, one([8, 8, 8, 8]))["fit"].item() == pytest.approx(entropy / 2)


def test_a_doubtful_box_scores_less_and_grows():
    (found,) = flat_detector(-20, 0, 0, 0, 0, 0, math.log(3), 0, 0, 0, rate_boxes=True).eval().detect(IMAGES, 0.02)
    assert found.categories.tolist() == [3] * 16
    assert found.scores.tolist() == pytest.approx([0.5 * 0.75**0.75] * 16)
    assert (found.corners[:, 2] - found.corners[:, 0]).tolist() == pytest.approx([16 * (1 + 0.3 / 4)] * 16)


def test_labels_are_neither_grown_nor_marked_down():
    detector = flat_detector(-20, 0, 0, 0, 0, 0, math.log(3), 0, 0, 0, rate_boxes=True).eval()
    detector.labelling = True
    (found,) = detector.detect(IMAGES, 0.02)
    assert (found.scores[0].item(), found.corners[5].tolist()) == (0.5, [4, 4, 20, 20])


def test_both_looks_put_a_box_on_the_same_bar(monkeypatch):
    def outline_the_bar(images):
        rows, columns = images[0, 0].nonzero().T
        (left, top), (right, bottom) = (columns.min(), rows.min()), (columns.max() + 1, rows.max() + 1)
        heat = torch.nn.functional.avg_pool2d(images[:, :1], 8) * 40 - 30
        box = torch.stack(
            [(left + right) / 2, (top + bottom) / 2, ((right - left) / 16).log(), ((bottom - top) / 16).log()]
        )
        return torch.cat([heat, heat - 40], dim=1), box.view(1, 4, 1, 1) + heat * 0, heat.expand(-1, 3, -1, -1)

    detector, images = flat_detector(), torch.zeros(1, 3, 32, 96)
    images[..., 7:17, 60:76] = 1
    monkeypatch.setattr(detector, "forward", outline_the_bar)
    (found,) = detector.detect_twice(images, 0.5)
    torch.testing.assert_close(found.corners, torch.tensor([[60.0, 7, 76, 17]]))
