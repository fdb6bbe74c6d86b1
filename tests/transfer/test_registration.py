import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import malaria_bench
from malaria_bench import InputError
from malaria_bench.formats.photos import resize
from malaria_bench.transfer.geometry import similarity
from malaria_bench.transfer.keypoints import Keypoints
from malaria_bench.transfer.matching import match_one_to_one
from malaria_bench.transfer.refinement import refine
from malaria_bench.transfer.registration import register, try_register
from malaria_bench.transfer.view import View
from tests.transfer.films import film, largest_miss, project, view_of

POOR = {"field": 0.8, "blur": 3, "contrast": 0.4, "vignetting": 0.4, "jpeg_quality": 75}


@pytest.mark.parametrize("method", ["sift", "surf"])
@pytest.mark.parametrize(("scale", "turn"), [(1, 8), (0.3, -8), (0.6, 100)])
def test_views_of_other_scale_sharpness_and_rotation_register_both_ways(method, scale, turn):
    photo = film().pixels
    view, truth = view_of(photo, scale=scale, turn=turn, **POOR)
    there, back = malaria_bench.register(photo, view, method), register(view, photo, method)
    assert (there.method, there.model) == (method, "similarity")
    assert largest_miss(there.matrix, truth, view) < 1
    assert largest_miss(np.linalg.inv(back.matrix), truth, view) < 1


@settings(max_examples=15)
@given(st.floats(0.3, 1.5), st.floats(-180, 180), st.floats(0, 4), st.floats(-0.2, 0.2))
def test_any_view_registers(scale, turn, blur, shift):
    view, truth = view_of(film().pixels, scale=scale, turn=turn, blur=blur, shift=(shift, 0), field=0.6)
    assert largest_miss(register(film().pixels, view).matrix, truth, view) < 1


def test_the_matrix_maps_pixel_centres():
    photo = film().pixels
    quarter = photo.reshape(120, 4, 160, 4, 3).mean(axis=(1, 3)).astype(np.uint8)
    # The small view's pixel 80 averages pixels 320 to 323.
    landed = project(register(quarter, photo).matrix, np.array([[80.0, 60.0]]))
    np.testing.assert_allclose(landed, [[321.5, 241.5]], atol=0.15)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("similarity", [[0.9, 0.05, -10], [-0.05, 0.9, 5], [0, 0, 1]]),
        ("affine", [[1.05, 0.03, -30], [0, 0.98, -5], [0, 0, 1]]),
        ("homography", [[1.02, 0, -20], [0, 1.02, -10], [1.2e-4, 5e-5, 1]]),
    ],
)
def test_the_simplest_map_that_fits_is_used(model, truth):
    view = cv2.warpPerspective(film().pixels, np.array(truth), (500, 380))
    found = register(film().pixels, view)
    assert found.model == model
    assert largest_miss(found.matrix, np.array(truth), view) < 1


def test_a_narrow_overlap_never_gets_a_freer_map():
    strip = cv2.resize(film().pixels[200:270], (646, 70))
    assert register(film().pixels, strip).model == "similarity"


def test_locate_follows_a_lens_distortion_that_no_matrix_can():
    grid = np.stack(np.meshgrid(np.arange(640.0), np.arange(480.0)), axis=2)
    radial = grid - (319.5, 239.5)
    seen_at = grid + 0.045 * radial * (radial**2).sum(axis=2, keepdims=True) / 400**2
    view = cv2.remap(film().pixels, seen_at.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    targets, sources = (each[30:-30:20, 30:-30:20].reshape(-1, 2) for each in (grid, seen_at))
    found = register(film().pixels, view)
    assert np.abs(project(found.matrix, sources) - targets).max() > 2
    assert np.abs(found.locate(sources) - targets).max() < 1
    assert np.abs(found.locate_back(targets) - sources).max() < 1


def test_look_alike_cells_cannot_all_match_one():
    rng = np.random.default_rng(0)

    def keypoints(descriptors):
        unit = (descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)).astype(np.float32)
        return Keypoints(rng.uniform(0, 99, (len(unit), 2)), np.ones(len(unit), complex), unit, np.eye(3))

    targets = rng.normal(size=(20, 16))
    _, matched = match_one_to_one(keypoints(targets[3] + rng.normal(0, 0.01, (50, 16))), keypoints(targets))
    assert matched.tolist() == [3]


@pytest.mark.parametrize(
    "wrong", [similarity(0.02, 300 + 200j), similarity(1, 32), similarity(-1, 640 + 480j), np.diag([-1.0, 1, 1])]
)
def test_the_pixels_refuse_a_collapsed_shifted_or_turned_map(wrong):
    view = View(film().pixels)
    assert refine(view, view, similarity(1, 2)) is not None
    assert refine(view, view, wrong) is None


def with_scale_bar(pixels):
    marked = cv2.rectangle(pixels.copy(), (430, 380), (600, 388), (0, 0, 0), cv2.FILLED)
    return cv2.putText(marked, "50 um x1000", (420, 430), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)


def in_eyepiece(pixels, outside=0):
    inside = cv2.circle(np.zeros(pixels.shape[:2], np.float32), (320, 240), 260, 1, cv2.FILLED)
    inside = cv2.GaussianBlur(inside, (0, 0), 3)[..., None]
    return (pixels * inside + outside * (1 - inside)).astype(np.uint8)


def with_dust(pixels):
    dusty = pixels.copy()
    for place in np.random.default_rng(1).integers(0, (640, 480), (120, 2)).tolist():
        cv2.circle(dusty, place, 3, (40, 40, 40), cv2.FILLED)
    return dusty


def in_grey_eyepiece(pixels):
    return in_eyepiece(pixels, 110)


@pytest.mark.parametrize("fixture", [with_scale_bar, in_eyepiece, in_grey_eyepiece, with_dust])
def test_what_stays_in_place_in_every_photo_is_not_matched(fixture):
    slide = film(size=(800, 600)).pixels
    first, second = fixture(slide[:480, :640]), fixture(slide[70:550, 150:790])
    assert largest_miss(register(first, second).matrix, similarity(1, -150 - 70j), second) < 1
    assert register(first, fixture(film(1).pixels)) is None


def test_a_black_scale_bar_does_not_outweigh_a_faint_view():
    view, truth = view_of(film().pixels, field=0.8, scale=1.25, turn=8, blur=4, contrast=0.4)
    assert largest_miss(register(film().pixels, with_scale_bar(view)).matrix, truth, view) < 1


@pytest.mark.parametrize("fixture", [with_scale_bar, in_eyepiece, in_grey_eyepiece])
@pytest.mark.parametrize("noise", [0, 3])
def test_bare_glass_with_a_scale_bar_or_rim_has_no_map(fixture, noise):
    rng = np.random.default_rng(0)
    first, second = (fixture(rng.normal(210, noise, (480, 640, 3)).astype(np.uint8)) for _ in range(2))
    assert register(first, second) is None


@pytest.mark.parametrize("method", ["sift", "surf"])
@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (np.full((300, 400, 3), 200, np.uint8), "is blank"),
        (np.zeros((300, 400, 3), np.uint8), "is blank"),
        (np.zeros((1, 1, 3), np.uint8), "is too small (1×1"),
        (np.random.default_rng(0).integers(0, 255, (20, 900, 3), np.uint8), "is too small (900×20"),
        (np.random.default_rng(0).integers(0, 255, (41, 6000, 3), np.uint8), "different regions"),
        (film(1, (200, 150), 20).pixels, "different regions"),
    ],
)
def test_no_map_comes_with_its_reason(other, reason, method):
    photo = resize(film().pixels, (160, 120))
    assert reason in try_register(photo, other, method).reason
    assert register(other, photo, method) is None


def test_a_mirror_image_has_no_map():
    assert register(film().pixels, film().pixels[:, ::-1]) is None


def test_a_poorer_view_gets_less_confidence():
    good, poor = (view_of(film().pixels, scale=0.4, contrast=0.3, noise=noise)[0] for noise in (0, 12))
    assert 1 >= register(film().pixels, good).confidence > register(film().pixels, poor).confidence


def test_grey_and_rgba_arrays_register_and_other_input_is_refused():
    photo = film().pixels
    assert largest_miss(register(photo[..., 1], np.dstack([photo, photo[..., 0]])).matrix, np.eye(3), photo) < 0.5
    with pytest.raises(InputError, match="float64 array"):
        register(photo / 255, photo)
    with pytest.raises(InputError, match="Choose from: sift, surf"):
        register(photo, photo, "orb")
