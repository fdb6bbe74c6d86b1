import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench.core.boxes import centres
from malaria_bench.methods.milca.detector_labels import lowest_score
from malaria_bench.methods.milca.icam import icam
from malaria_bench.methods.milca.peaks import otsu_peaks, peaks, snapped, squares
from malaria_bench.models.bag_classifiers import ClassifierPlan, SpotClassifier, TileClassifier
from malaria_bench.training.recipes import resolve_recipe

STRONG, MIDDLING, FAINT = (2, 2), (2, 10), (10, 6)


def three_spots():
    pixels = np.zeros((16, 16, 3), np.uint8)
    pixels[STRONG], pixels[MIDDLING], pixels[FAINT] = 100, 80, 60
    return pixels


def look(pixels):
    """A classifier that sees only the brightest spot, and scores it by its brightness."""
    levels = pixels[..., 0].astype(np.float32)
    return levels.max() / 100, levels * (levels == levels.max())


@pytest.mark.parametrize(
    ("rounds", "stop_score", "expected"),
    [
        (1, 0.5, [100, 0, 0]),  # plain CAM
        (2, 0.5, [100, 80 / 2, 0]),
        (5, 0.5, [100, 80 / 2, 60 / 4]),  # the fourth look finds nothing
        (5, 0.7, [100, 80 / 2, 0]),  # the third scores only 0.6
    ],
)
def test_icam_by_hand(rounds, stop_score, expected):
    pixels = three_spots()
    total = icam(pixels, look(pixels)[1], look, rounds=rounds, stop_score=stop_score, decay=2)
    assert [total[spot] for spot in (STRONG, MIDDLING, FAINT)] == expected
    assert total.sum() == sum(expected)
    assert (pixels == three_spots()).all()


def bumps(*spots):
    y, x = np.mgrid[:100, :100]
    every = (height * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * width**2)) for a, b, height, width in spots)
    return np.asarray(sum(every), np.float32)


def test_otsu_drops_faint_peaks_and_erosion_drops_narrow_ones():
    activation = bumps((20, 30, 1, 6), (70, 30, 0.9, 6), (20, 80, 0.1, 6), (70, 80, 1, 1))
    points = otsu_peaks(activation, erosion=5, distance=10, floor=0)
    assert squares(points, 64).tolist() == [[-11.5, -1.5, 64, 64], [38.5, -1.5, 64, 64]]
    assert not len(otsu_peaks(np.zeros((9, 9), np.float32), erosion=5, distance=10, floor=0))


@given(st.integers(0, 2**16), st.integers(1, 12))
def test_peaks_keep_their_distance_even_on_flat_tops(seed, distance):
    activation = np.random.default_rng(seed).integers(1, 3, (30, 30)).astype(np.float32)
    points = peaks(activation, distance=distance, floor=0)
    gaps = np.abs(points[:, None] - points).max(axis=2)[~np.eye(len(points), dtype=bool)]
    assert len(points)
    assert (gaps >= distance).all()


def test_a_box_snaps_from_the_stain_to_its_cell():
    pixels = np.full((120, 120, 3), 200, np.uint8)
    cv2.circle(pixels, (60, 50), 22, (150, 110, 150), cv2.FILLED)
    cv2.circle(pixels, (68, 44), 3, (60, 20, 80), cv2.FILLED)
    boxes = snapped(np.array([[68.5, 44.5]]), 40, pixels)
    assert centres(boxes)[0] == pytest.approx([60.5, 50.5], abs=1)
    assert boxes[0, 2] == 50


def test_the_label_threshold_stops_where_negative_samples_catch_up():
    positive = [np.array([0.9, 0.8, 0.3]), np.array([0.7, 0.2, 0.25])]
    negative = [np.array([0.35]), np.array([0.32])]
    assert lowest_score(positive, negative, 0.8) == 0.7
    assert lowest_score(positive, negative, 0.2) == 0.2  # one of the last three is real
    assert lowest_score([np.empty(0)], negative, 0.8) == 1


def test_the_papers_pooling_takes_each_features_maximum_over_the_bag():
    classifier = TileClassifier(ClassifierPlan("max", "resnet18", 32, 1), pretrained=False).eval()
    torch.nn.init.zeros_(classifier.linear.weight)
    classifier.linear.weight.data[0, :2], classifier.linear.bias.data[0] = torch.tensor([1.0, -2.0]), 0.5
    first, second = torch.zeros(2, 1, 256)
    first[0, :2], second[0, :2] = torch.tensor([3.0, 0.0]), torch.tensor([1.0, 1.0])
    assert classifier.logit([first, second]).item() == 3 - 2 + 0.5


@torch.no_grad()
def test_a_photos_tiles_are_scored_as_a_bag_and_stitched_in_place():
    torch.manual_seed(0)
    classifier = TileClassifier(ClassifierPlan("max", "resnet18", 64, 1), pretrained=False).eval()
    classifier.linear.weight.abs_()
    image = torch.rand(1, 3, 128, 192) * 0.01 + 0.45
    image[..., 64:, 128:] = torch.rand(64, 64)
    tiles = torch.cat([image[..., y : y + 64, x : x + 64] for y in (0, 64) for x in (0, 64, 128)])
    reading = classifier.read(image)
    assert classifier.logit([reading.evidence]).item() == pytest.approx(classifier(tiles).item(), abs=1e-5)
    row, column = divmod(reading.activation.argmax().item(), 192)
    assert row >= 64
    assert column >= 128


def test_our_pooling_averages_the_bags_best_positions():
    classifier = SpotClassifier(ClassifierPlan("top-k", "resnet18", 32, 3), pretrained=False)
    assert math.isclose(classifier.logit([torch.tensor([5.0, -1.0]), torch.tensor([0.0, 1.0])]), 2)


@pytest.mark.parametrize("recipe", ["vanilla", "semisl", "milca", "milca-raw"])
def test_the_paper_presets_have_the_papers_detector(recipe):
    s = resolve_recipe(recipe, "paper").settings
    assert (s.detector, s.backbone.split(".")[0], s.detector_size) == ("retinanet", "resnet50", "full")
    assert (s.optimiser, s.learning_rate, s.epochs, s.steps) == ("adam", 5e-4, 30, None)
    assert recipe == "vanilla" or s.pseudo_score == 0.7


def test_milcas_paper_preset_has_the_papers_stages():
    s = resolve_recipe("milca", "paper").settings
    assert (s.bag_backbone.split(".")[0], s.bag_pooling, s.bag_size, s.bag_tile) == ("vgg16", "max", 50, 224)
    assert (s.bag_optimiser, s.bag_learning_rate, s.bag_epochs) == ("sgd", 3e-4, 100)
    assert (s.icam_start_score, s.icam_stop_score, s.icam_decay) == (0.9, 0.7, 2)
    assert (s.erosion, s.peak_distance, s.box_size, s.snap_boxes, s.hard_negatives) == (5, 10, 64, False, True)
    assert (s.bootstrap_rounds, s.warm_start, s.fine_tune, s.fine_tune_epochs) == (1, False, "heads", 10)
