"""Label budgets: nested shares of the annotated training fields, drawn three times and stored with the data."""

from collections.abc import Iterable

from malaria_bench.core.errors import InputError
from malaria_bench.core.labels import Field
from malaria_bench.data.splits import in_hash_order, share

BUDGETS = (5, 10, 25, 50, 75, 100)
DRAWS = 3


def draw_budgets(ids: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """For each id and draw, the smallest budget that includes it. No budget is empty."""
    smallest: dict[str, tuple[int, ...]] = dict.fromkeys(ids, ())
    sizes = {budget: max(1, share(len(smallest), budget)) for budget in BUDGETS}
    for draw in range(DRAWS):
        for rank, each in enumerate(in_hash_order(smallest, f"draw {draw}:")):
            smallest[each] += (next(budget for budget, size in sizes.items() if rank < size),)
    return smallest


def check_budget(budget: int, draw: int) -> None:
    """A budget of 0 holds no field."""
    for name, given, known in (("budget", budget, (0, *BUDGETS)), ("draw", draw, range(DRAWS))):
        if given not in known:
            raise InputError(
                f"--{name}", f"{given} is not a stored {name}", f"Choose from: {', '.join(map(str, known))}."
            )


def in_budget(field: Field, budget: int, draw: int) -> bool:
    smallest = field.budget[draw]
    return smallest is not None and smallest <= budget
