import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench.core.labels import Objects
from malaria_bench.transfer.boxes import coverage, move_objects, unseen_regions
from malaria_bench.transfer.geometry import similarity


def objects(*boxes, crowd=False):
    return Objects(np.array(boxes, float).reshape(-1, 4), np.arange(1, len(boxes) + 1), np.full(len(boxes), crowd))


def test_a_quarter_turn_swaps_a_box_sides_as_it_does_the_pixels():
    picture = np.zeros((50, 100), bool)
    picture[5:15, 20:60] = True
    rows, columns = np.nonzero(np.rot90(picture, -1))
    moved = move_objects(objects([20, 5, 40, 10]), similarity(1j, 49), (50, 100))
    np.testing.assert_allclose(moved.objects.boxes, [[columns.min(), rows.min(), 10, 40]])


def test_a_box_keeps_its_pixels_in_a_resized_photo():
    to_tenth = np.array([[0.1, 0, -0.45], [0, 0.1, -0.45], [0, 0, 1]])  # pixel centre 4.5 becomes 0
    np.testing.assert_allclose(
        move_objects(objects([100, 50, 40, 20]), to_tenth, (99, 99)).objects.boxes, [[10, 5, 4, 2]]
    )


@given(st.floats(-np.pi, np.pi), st.floats(0.1, 5))
def test_a_round_cell_is_not_inflated_by_rotation(angle, scale):
    moved = move_objects(objects([10, 10, 20, 20]), similarity(scale * np.exp(1j * angle), 500 + 500j), (1000, 1000))
    np.testing.assert_allclose(moved.objects.boxes[0, 2:], 20 * scale)


def test_a_crowd_keeps_all_of_its_region():
    moved = move_objects(objects([0, 0, 20, 20], crowd=True), similarity(np.exp(0.25j * np.pi), 50 + 50j), (200, 200))
    np.testing.assert_allclose(moved.objects.boxes[0, 2:], 20 * np.sqrt(2))


def test_boxes_that_are_cut_or_leave_the_view_are_reported():
    given_boxes = objects([50, 10, 20, 20], [30, 10, 20, 20], [22, 10, 20, 20], [0, 10, 20, 20])
    moved = move_objects(given_boxes, similarity(1, -40), (100, 100))
    assert moved.cut.tolist() == [False, True, False, False]
    assert moved.lost.tolist() == [False, False, True, True]
    assert moved.objects.boxes.tolist() == [[10, 10, 20, 20], [0, 10, 10, 20]]
    assert moved.objects.categories.tolist() == [1, 2]


def test_what_the_source_never_showed_is_ignored_by_every_class():
    assert coverage(similarity(1, 40), (100, 80), (100, 80)) == pytest.approx(0.6)
    unseen = unseen_regions(similarity(1, 40), (100, 80), (100, 80), classes=2)
    assert unseen.boxes.tolist() == [[0, 0, 40, 80]] * 2
    assert (unseen.categories.tolist(), unseen.crowd.tolist()) == ([1, 2], [True, True])
    assert not len(unseen_regions(similarity(1, 1), (100, 80), (100, 80), classes=2))
