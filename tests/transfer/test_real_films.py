import csv

import numpy as np
import pytest

from malaria_bench.formats.photos import read_photo, resize
from malaria_bench.transfer.aids import find_patch
from malaria_bench.transfer.chain import PAPER_CHAIN, link_views
from malaria_bench.transfer.geometry import similarity
from malaria_bench.transfer.registration import Searchable, register
from tests.transfer.films import largest_miss, project, view_of

CELL = 60  # pixels, in IML


@pytest.fixture
def fields(shared_data):
    return sorted((shared_data / "iml" / "images").glob("PA*.JPG"))


@pytest.mark.parametrize("method", ["sift", "surf"])
def test_real_fields_register_through_a_very_poor_microscope(fields, method):
    for path in fields[::120]:
        photo = read_photo(path)
        view, truth = view_of(
            photo, scale=0.2, field=0.8, turn=8, blur=8, contrast=0.4, vignetting=0.4, noise=3, jpeg_quality=75
        )
        assert largest_miss(register(photo, view, method).matrix, truth, view) < CELL / 10


def test_overlapping_fields_register_despite_their_scale_bar(shared_data):
    with (shared_data / "iml" / "overlap_pairs.csv").open(newline="") as file:
        pairs = [pair for pair in csv.DictReader(file) if 0.3 <= float(pair["overlap_frac"]) < 0.5][::5]
    assert len(pairs) > 5
    for pair in pairs:
        source, target = (read_photo(shared_data / "iml" / "images" / pair[end]) for end in ("src", "dst"))
        factor = float(pair["scale"]) * np.exp(1j * np.radians(float(pair["rotation_deg"])))
        truth = similarity(factor, complex(float(pair["tx"]), float(pair["ty"])))
        assert largest_miss(register(source, target).matrix, truth, target) < CELL / 10


def test_unrelated_fields_with_one_scale_bar_have_no_map(fields):
    for first, second in zip(fields[:150:50], fields[150::50], strict=False):
        assert register(read_photo(first), read_photo(second)) is None


def test_phone_photos_that_share_only_the_eyepiece_have_no_map(shared_data):
    first, *_, second = sorted((shared_data / "chittagong2").glob("TF*/*.jpg"))
    assert register(*(resize(read_photo(path), (756, 1008)) for path in (first, second))) is None


@pytest.mark.parametrize("plan", ["best", "paper"])
def test_the_six_real_views_register_and_their_loops_close(shared_data, plan):
    folder = shared_data / "m5" / "region_a"
    views = {view: Searchable(read_photo(folder / f"{view[:3].upper()}_{view[4:]}.png")) for view in PAPER_CHAIN}
    routes = link_views(views, plan=plan)
    assert len(routes) == 5
    assert all(routes.values())
    loops = [error for route in routes.values() for error in route.loop_errors]
    assert len(loops) == (20 if plan == "best" else 0)
    assert max(loops, default=0) < 0.02


@pytest.mark.parametrize(("columns", "rows", "width"), [(5, 4, 320), (14, 13, 128)])
def test_a_field_is_found_among_20_and_among_180(fields, columns, rows, width):
    height = width * 3 // 4
    tiles = [
        resize(read_photo(path), (width, height))
        for path in fields[:: len(fields) // (columns * rows)][: columns * rows]
    ]
    mosaic = np.vstack([np.hstack(tiles[row * columns :][:columns]) for row in range(rows)])
    view, truth = view_of(mosaic, turn=3, contrast=0.6, vignetting=0.3)
    found = find_patch(read_photo(fields[(2 * columns + 3) * (len(fields) // (columns * rows))]), view)
    centre = project(truth, np.array([[3.5 * width - 0.5, 2.5 * height - 0.5]]))[0]
    np.testing.assert_allclose(found.centre, centre, atol=CELL / 10 * width / 1280)
