from itertools import combinations, pairwise

import numpy as np
import pytest

from malaria_bench.transfer.chain import PAPER_CHAIN, choose_routes
from malaria_bench.transfer.geometry import similarity
from malaria_bench.transfer.registration import NoMap, Registration

START = PAPER_CHAIN[0]
SCALES = dict(zip(PAPER_CHAIN, (1, 0.4, 0.1, 0.1, 0.4, 1), strict=True))
SIZES = {view: (round(4000 * scale), round(3000 * scale)) for view, scale in SCALES.items()}
TRUTH = {view: similarity(scale * np.exp(0.01j * k), 5 * k) for k, (view, scale) in enumerate(SCALES.items())}


def link(first, second, slip=0.0):
    matrix = similarity(1, slip * SIZES[second][0]) @ TRUTH[second] @ np.linalg.inv(TRUTH[first])
    evidence = {"agreement": 1.0, "correlation": 0.9, "error": 0.0, "inliers": 50}
    return Registration(matrix=matrix, model="similarity", bend=None, method="sift", **evidence)


@pytest.fixture
def pairs():
    return {pair: link(*pair) for pair in combinations(PAPER_CHAIN, 2)}


def test_a_view_that_misses_the_start_is_reached_through_a_fine_view_and_not_through_100x(pairs):
    pairs[START, "lcm-400x"] = NoMap("blurred")
    route = choose_routes(pairs, SIZES, START)["lcm-400x"]
    assert route.views == (START, "lcm-1000x", "lcm-400x")
    np.testing.assert_allclose(route.matrix, TRUTH["lcm-400x"], atol=1e-9)
    point = np.array([[100.0, 200.0]])
    np.testing.assert_allclose(route.locate(point)[0], (TRUTH["lcm-400x"] @ [100, 200, 1])[:2])


def test_a_view_whose_loops_stay_open_gets_no_map(pairs):
    pairs[START, "lcm-100x"] = link(START, "lcm-100x", slip=0.05)
    routes = choose_routes(pairs, SIZES, START)
    assert "miss by 5.0%" in routes.pop("lcm-100x").reason
    assert all(routes.values())


def test_a_broken_chain_leaves_the_later_views_without_a_map():
    chain = {pair: link(*pair) for pair in pairwise(PAPER_CHAIN)}
    assert choose_routes(chain, SIZES, START)["lcm-1000x"].views == PAPER_CHAIN
    chain["hcm-100x", "lcm-100x"] = NoMap("the target is blank")
    routes = choose_routes(chain, SIZES, START)
    assert [bool(route) for route in routes.values()] == [True, True, False, False, False]
    assert routes["lcm-1000x"].reason == "hcm-100x → lcm-100x: the target is blank"
