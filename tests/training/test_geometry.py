"""Tiles, windows and scale, against marks whose places are known."""

import json
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench import InputError
from malaria_bench.core.boxes import centres
from malaria_bench.core.labels import Classes, Objects
from malaria_bench.data.store import open_dataset
from malaria_bench.models.detector import Found
from malaria_bench.training.augment import cut_tile, random_pose
from malaria_bench.training.cell_size import guess_size
from malaria_bench.training.device import choose_compute
from malaria_bench.training.examples import Example, labelled_examples
from malaria_bench.training.finder import WINDOW, Finder, spans
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.scale import measure_scale
from malaria_bench.training.tile_places import known_part
from malaria_bench.training.working_photo import balance, without_surround
from tests.training.quick import rebuild

THICK = Classes(("parasite", "wbc"))


def objects(boxes, category=1, crowd=False):
    return Objects(np.array(boxes, float).reshape(-1, 4), np.full(len(boxes), category), np.full(len(boxes), crowd))


@given(st.integers(0, 10**6))
def test_a_box_stays_on_its_cell_in_any_pose(seed):
    ys, xs = np.mgrid[:200, :200] + 0.5
    cell = ((xs - 95) / 15) ** 2 + ((ys - 110) / 10) ** 2 <= 1
    pixels = np.repeat(cell[..., None], 3, axis=2).astype(np.uint8) * 255
    pose = random_pose(np.random.default_rng(seed), 0.2)
    tile, inside = cut_tile(pixels, objects([[80, 100, 30, 20], [0, 0, 5, 5]]), np.array([100.0, 104.0]), pose, 64)

    moments = cv2.moments(tile[..., 0])
    assert len(inside) == 1
    assert centres(inside.boxes)[0] - 0.5 == pytest.approx(
        np.array([moments["m10"], moments["m01"]]) / moments["m00"], abs=0.1
    )
    assert inside.boxes[0, 2:] == pytest.approx(cv2.boundingRect((tile[..., 0] > 127).astype(np.uint8))[2:], abs=2)


@given(st.integers(1, 400).map(lambda cells: cells * 32))
def test_windows_cover_any_length_on_the_networks_grid(length):
    windows = spans(length)
    assert (windows[0].start, windows[-1].stop) == (0, length)
    assert all(span.start % 32 == span.stop % 32 == 0 and span.stop - span.start <= WINDOW for span in windows)
    assert all(a.answers_to > b.answers_from for a, b in pairwise(windows))


def find_dark_squares(images, _):
    _, _, stats, _ = cv2.connectedComponentsWithStats((images[0, 0] < 0.2).numpy().astype(np.uint8))
    boxes = torch.tensor(stats[1:, :4], dtype=torch.float32)
    corners = torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], dim=1)
    return [Found(corners, torch.ones(len(boxes), dtype=torch.long), torch.ones(len(boxes)))]


@pytest.mark.parametrize("shift", range(0, 36, 5))
def test_a_thousand_parasites_are_each_found_once_across_the_seams(shift):
    pixels = np.full((1000, 1500, 3), 200, np.uint8)
    places = [(x, y) for x in range(shift, 1470, 36) for y in range(shift, 970, 36)]
    for x, y in places:
        pixels[y : y + 20, x : x + 20] = 0
    detector = SimpleNamespace(detect=find_dark_squares, detect_twice=find_dark_squares)
    finder = Finder(detector, choose_compute("cpu", "float32"), resolve_recipe("vanilla").settings, window=448)
    found = finder.find(pixels, (3000, 2000))
    assert len(places) > 1000
    assert sorted(found.boxes.tolist()) == [[2 * x, 2 * y, 40, 40] for x, y in places]


def test_boxes_that_a_detector_turns_inside_out_are_dropped():
    corners = torch.tensor([[10.0, 10, 30, 30], [60, 60, 50, 50], [60, 10, 50, 30]])
    detector = SimpleNamespace(
        detect_twice=lambda *_: [Found(corners, torch.ones(3, dtype=torch.int64), torch.ones(3))]
    )
    finder = Finder(detector, choose_compute("cpu", "float32"), resolve_recipe("vanilla").settings)
    assert finder.find(np.full((96, 96, 3), 200, np.uint8), (96, 96)).boxes.tolist() == [[10, 10, 20, 20]]


def test_balance_undoes_a_coloured_lamp_whatever_the_black_surround():
    pixels = np.zeros((160, 160, 3), np.uint8)
    pixels[40:120, 40:120] = (160, 100, 80)
    pixels[60:70, 60:70] = (80, 50, 40)
    balanced = balance(pixels)
    assert [balanced[y, y].tolist() for y in (0, 50, 65)] == [[0] * 3, [200] * 3, [100] * 3]


def scale_of(*photos, nominal=None):
    examples = [Example("d", short * 4 // 3, short, bytes, boxes) for short, boxes in photos]
    scale = measure_scale(examples, THICK, {"d": nominal}, resolve_recipe("vanilla").settings, lambda _: 20)
    return [scale.zoom(example) for example in examples]


def test_each_camera_gets_its_own_zoom_from_its_parasites():
    small, large = objects([[0, 0, 45, 45]] * 5), objects([[0, 0, 120, 120]] * 5)
    white_cells, crowds = objects([[0, 0, 300, 300]] * 9, 2), objects([[0, 0, 300, 300]] * 9, crowd=True)
    assert scale_of((1080, small), (3000, large), (3120, white_cells), (3120, crowds)) == [30 / 45, 0.25, 0.25, 0.25]


def test_only_tiny_parasites_are_enlarged_and_the_nominal_size_is_the_fallback():
    assert scale_of((640, objects([[0, 0, 7, 7]]))) == [2]
    assert scale_of((640, objects([[0, 0, 16, 16]]))) == [1]
    assert scale_of((640, objects([[0, 0, 176, 176]]))) == [0.25]
    assert scale_of((640, objects([])), nominal=80) == [0.5]


def test_white_cells_that_nobody_boxed_are_ignored_not_background(root, tmp_path):
    split = open_dataset(rebuild(root, tmp_path, lambda *_: None, classes="parasite")).split("train")
    for example in labelled_examples(split, THICK, 100, 0):
        white = example.objects[example.objects.categories == 2]
        assert (white.boxes.tolist(), white.crowd.tolist()) == ([[0, 0, 256, 256]], [True])


def test_points_given_as_boxes_are_refused_before_they_fill_the_memory():
    with pytest.raises(InputError, match=r"only 1\.0 px wide"):
        scale_of((3000, objects([[0, 0, 1, 1]])))


def test_white_cells_under_another_name_are_not_ignored(root):
    split = open_dataset("thick", root).split("train")
    joined = Classes(("parasite", "wbc", "leukocyte"), white_cells=("leukocyte",))
    assert not any(example.objects.crowd.any() for example in labelled_examples(split, joined, 100, 0))


def test_tiles_keep_to_the_part_of_a_wide_view_that_has_boxes():
    strips = np.array([[0, 0, 320, 640], [480, 0, 160, 640], [0, 0, 640, 160], [0, 320, 640, 320]], float)
    hidden = Objects(np.tile(strips, (2, 1)), np.repeat([1, 2], 4), np.ones(8, bool))
    assert known_part(hidden, (640, 640), 2) == (320, 160, 480, 320)
    assert known_part(hidden[:4], (640, 640), 2) == (0, 0, 640, 640)


@pytest.mark.parametrize(("name", "side"), [("iml", 89), ("thick-species", 14)])
def test_a_parasites_size_is_guessed_from_real_films(name, side, shared_data):
    images = json.loads((shared_data / name / "train.json").read_text())["images"]
    photos = [
        Example(name, each["width"], each["height"], (shared_data / name / each["file_name"]).read_bytes, Objects())
        for each in images
    ]
    assert guess_size(photos) == pytest.approx(side, rel=0.25)


@given(st.integers(0, 600), st.integers(0, 300), st.sampled_from([200, 40]))
def test_the_black_surround_is_skipped_and_boxes_keep_their_place(left, top, brightness):
    pixels = np.full((800, 1100, 3), 5, np.uint8)
    pixels[top : top + 400, left : left + 400] = brightness
    pixels[top + 3 : top + 23, left + 377 : left + 397, 0] = 0
    seen = []

    def detect(images, _):
        seen.append(images[0, 0].numel())
        return find_dark_squares((images[:, :1] > 0).float(), _)

    finder = Finder(
        SimpleNamespace(detect_twice=detect), choose_compute("cpu", "float32"), resolve_recipe("vanilla").settings
    )
    assert finder.find(pixels, (1100, 800)).boxes.tolist() == [[left + 377, top + 3, 20, 20]]
    assert sum(seen) <= 512**2


def test_a_dark_smear_at_the_edge_and_a_black_photo_are_searched_whole():
    smeared = np.full((300, 500, 3), 220, np.uint8)
    smeared[:, :200] = (50, 20, 60)
    assert without_surround(smeared) == without_surround(smeared * 0) == (0, 0, 500, 300)


@pytest.mark.parametrize(("width", "looks"), [(1400, {2}), (1600, {1})])
def test_only_a_small_photo_gets_a_second_look(width, looks):
    taken = set()
    ways = {
        name: lambda *arguments, count=count: taken.add(count) or find_dark_squares(*arguments)
        for name, count in [("detect", 1), ("detect_twice", 2)]
    }
    finder = Finder(SimpleNamespace(**ways), choose_compute("cpu", "float32"), resolve_recipe("vanilla").settings)
    finder.find(np.full((1000, width, 3), 200, np.uint8), (width, 1000))
    assert taken == looks
