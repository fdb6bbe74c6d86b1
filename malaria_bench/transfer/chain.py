"""Joins several views of one region: which pairs to go through, and whether the loops among them close."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Literal

import numpy as np

from malaria_bench.core.boxes import Floats
from malaria_bench.transfer.geometry import Size, apply, invert, middle, scale_and_turn
from malaria_bench.transfer.keypoints import Method
from malaria_bench.transfer.registration import NoMap, Registration, Searchable, register_views

Plan = Literal["best", "paper"]
PAPER_CHAIN = ("hcm-1000x", "hcm-400x", "hcm-100x", "lcm-100x", "lcm-400x", "lcm-1000x")
LOOP_LIMIT = 0.02  # of a view's width
_LEAST_ERROR = 0.25  # pixels of the coarser view


@dataclass(frozen=True)
class Step:
    registration: Registration
    forward: bool = True

    @property
    def matrix(self) -> Floats:
        return self.registration.matrix if self.forward else invert(self.registration.matrix)

    def locate(self, points: Floats) -> Floats:
        return self.registration.locate(points) if self.forward else self.registration.locate_back(points)


@dataclass(frozen=True)
class Route:
    """The way from the labelled view to another."""

    views: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    loop_errors: tuple[float, ...] = ()  # by how much other ways into the view disagree, as shares of its width

    @property
    def matrix(self) -> Floats:
        matrix = np.eye(3)
        for step in self.steps:
            matrix = step.matrix @ matrix
        return matrix / matrix[2, 2]

    @property
    def confidence(self) -> float:
        return min((step.registration.confidence for step in self.steps), default=1.0)

    def locate(self, points: Floats) -> Floats:
        for step in self.steps:
            points = step.locate(points)
        return points

    def extended(self, view: str, step: Step) -> "Route":
        return Route((*self.views, view), (*self.steps, step))

    def doubt(self, size: Size) -> float:
        """The expected error in pixels of the first view, of that size. A coarse view on the way magnifies it."""
        total, matrix = 0.0, np.eye(3)
        for step in self.steps:
            before, _ = scale_and_turn(matrix, middle(size))
            matrix = step.matrix @ matrix
            after, _ = scale_and_turn(matrix, middle(size))
            measured = step.registration.error / (after if step.forward else before)
            total += (measured + _LEAST_ERROR / min(before, after)) / step.registration.confidence
        return total


Links = dict[tuple[str, str], Step]


def _best_routes(links: Links, start: str, size: Size) -> dict[str, Route]:
    routes = {start: Route((start,))}
    while onward := [routes[a].extended(b, step) for (a, b), step in links.items() if a in routes and b not in routes]:
        best = min(onward, key=lambda route: route.doubt(size))
        routes[best.views[-1]] = best
    return routes


def _loop_errors(view: str, routes: dict[str, Route], links: Links, sizes: dict[str, Size]) -> tuple[float, ...]:
    start = routes[view].views[0]
    grid = np.stack(np.meshgrid(*(np.linspace(0, length - 1, 12) for length in sizes[start])), axis=2).reshape(-1, 2)
    direct = apply(routes[view].matrix, grid)
    errors = []
    for (other, end), step in links.items():
        if end == view and (other, view) != routes[view].views[-2:] and (view, other) != routes[other].views[-2:]:
            between = apply(routes[other].matrix, grid)
            shared = ((direct >= 0) & (direct < sizes[view]) & (between >= 0) & (between < sizes[other])).all(axis=1)
            if shared.any():
                gaps = np.linalg.norm(apply(step.matrix, between[shared]) - direct[shared], axis=1)
                errors.append(float(gaps.max()) / sizes[view][0])
    return tuple(errors)


def choose_routes(
    pairs: Mapping[tuple[str, str], Registration | NoMap], sizes: dict[str, Size], start: str
) -> dict[str, Route | NoMap]:
    """For each view but the start, the surest way to it over those pairs, if most loops through the view close."""
    links: Links = {}
    for (first, second), found in pairs.items():
        if isinstance(found, Registration):
            links[first, second], links[second, first] = Step(found), Step(found, forward=False)
    routes = _best_routes(links, start, sizes[start])
    outcomes: dict[str, Route | NoMap] = {}
    for view in [view for view in routes if view != start]:
        errors = _loop_errors(view, routes, links, sizes)
        if errors and np.median(errors) > LOOP_LIMIT:
            outcomes[view] = NoMap(f"loops through this view miss by {np.median(errors):.1%} of its width")
        elif isinstance(outcomes.get(routes[view].views[-2]), NoMap):
            outcomes[view] = NoMap(f"its route passes through {routes[view].views[-2]}, whose loops do not close")
        else:
            outcomes[view] = replace(routes[view], loop_errors=errors)
    failures = [(pair, found.reason) for pair, found in pairs.items() if isinstance(found, NoMap)]
    for view in [view for view in sizes if view not in routes]:
        reasons = [f"{a} → {b}: {reason}" for (a, b), reason in sorted(failures, key=lambda each: view not in each[0])]
        outcomes[view] = NoMap(reasons[0])
    return {view: outcomes[view] for view in sizes if view != start}


def link_views(
    views: Mapping[str, Searchable], start: str = PAPER_CHAIN[0], plan: Plan = "best", method: Method = "sift"
) -> dict[str, Route | NoMap]:
    """The route from the start to each other view. The paper's plan needs views named as in PAPER_CHAIN."""
    if plan == "paper":
        wanted = list(pairwise(name for name in PAPER_CHAIN if name in views))
    else:
        wanted = list(combinations([start, *(name for name in views if name != start)], 2))
    pairs = {(first, second): register_views(views[first], views[second], method) for first, second in wanted}
    return choose_routes(pairs, {name: view.size for name, view in views.items()}, start)
