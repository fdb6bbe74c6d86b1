import msgspec
import pytest

from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.schedule import rate_factor


@pytest.mark.parametrize(
    ("changes", "factors"),
    [
        ({"schedule": "cosine"}, {0: 1, 0.5: 0.5, 1: 0}),
        ({"schedule": "constant", "warm_up": 0.1}, {0: 0.05, 0.05: 0.55, 0.9: 1}),
        ({"schedule": "linear-tail"}, {0.5: 1, 0.75: 0.5, 1: 0}),
        ({"schedule": "drops", "epochs": 30, "drop_after_epochs": (8, 12)}, {7.9 / 30: 1, 8.1 / 30: 0.1, 0.5: 0.01}),
    ],
)
def test_each_schedule_by_hand(changes, factors):
    settings = msgspec.structs.replace(resolve_recipe("vanilla").settings, **{"warm_up": 0} | changes)
    assert {progress: rate_factor(progress, settings) for progress in factors} == pytest.approx(factors)
