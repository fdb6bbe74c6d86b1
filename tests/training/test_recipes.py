import pytest

from malaria_bench import InputError
from malaria_bench.core.assignments import parse_assignments
from malaria_bench.training.recipes import resolve_recipe


def test_a_recipe_states_only_how_it_differs(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/base.toml").write_text('extends = "vanilla"\n[fast]\nbatch = 8\ntile = 64\n')
    (tmp_path / "lab/mine.toml").write_text('extends = "base.toml"\n[fast]\nbatch = 6\n')
    recipe = resolve_recipe("lab/mine.toml", overrides={"min_score": 0.1})
    assert (recipe.name, recipe.method.name) == ("mine", "vanilla")
    assert (recipe.settings.batch, recipe.settings.tile, recipe.settings.min_score) == (6, 64, 0.1)
    assert recipe.settings.backbone == resolve_recipe("vanilla").settings.backbone


def test_a_time_limit_replaces_inherited_steps_only():
    assert resolve_recipe("vanilla", overrides={"max_time": 5}).settings.steps is None
    assert resolve_recipe("vanilla", overrides={"max_time": 5, "steps": 7}).settings.steps == 7


def test_assignments_are_typed():
    values = parse_assignments(["a=3", "b = 1e-3", "c=False", "d=resnet50.a1_in1k", "e=true"])
    assert values == {"a": 3, "b": 0.001, "c": False, "d": "resnet50.a1_in1k", "e": True}
    assert parse_assignments(["commit=12e4567", "clip=inf"]) == {"commit": "12e4567", "clip": "inf"}


def test_only_the_detector_that_rates_its_boxes_records_that():
    assert resolve_recipe("vanilla").settings.recorded()["rate_boxes"]
    assert "rate_boxes" not in resolve_recipe("faster-rcnn").settings.recorded()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "vanilla"\n[fast]\nbach = 8', "unknown key 'bach'. Did you mean 'batch'"),
        ('extends = "vanilla"\nbatch = 8', "unknown field `batch`"),
        ('extends = "vanilla"\n[fast]\nbatch = "many"', "batch cannot be 'many'"),
        ('extends = "mine.toml"', "in a circle"),
        ('method = "os"', "no known `method`"),
        ('method = "vanilla"\n[fast]\nbatch = 8', "missing required field"),
        ("extends = ", "not the expected TOML"),
    ],
)
def test_a_bad_recipe_names_its_file_and_the_cause(text, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        resolve_recipe("mine.toml")
    assert caught.value.where == "mine.toml"
