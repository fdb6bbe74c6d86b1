"""A run is never kept, resumed or scored on data or code that has changed under it."""

import shutil
from pathlib import Path

import pytest

import malaria_bench
from malaria_bench import InputError
from malaria_bench.data.store import open_dataset
from tests.training.quick import QUICK, rebuild, weights

STAGED = Path(__file__).with_name("staged_method.py")


def study(root, text='recipes = ["vanilla"]\ndata = ["thick"]', **options):
    Path("study.toml").write_text(text)
    return malaria_bench.study("study.toml", root=root, settings=QUICK, jobs=0, **options)


def without_a_box_of(split, root):
    image = next(field.image_id for field in open_dataset("thick", root).split(split).fields if len(field.objects))

    def change(coco, _):
        coco["annotations"].remove(next(each for each in coco["annotations"] if each["image_id"] == image))

    return change


@pytest.mark.parametrize("cause", ["validation data", "object size"])
def test_a_finished_run_is_not_passed_off_as_one_of_the_rebuilt_data(cause, quick_train, root, tmp_path):
    quick_train()
    assert not study(root).failures
    if cause == "object size":
        rebuild(root, tmp_path, lambda *_: None, object_size=20)
    else:
        rebuild(root, tmp_path, without_a_box_of("validation", root))
    with pytest.raises(InputError, match=f"differs in {cause}"):
        quick_train(root=tmp_path)
    (failure,) = study(tmp_path).failures.values()
    assert f"differs in {cause}" in failure


def test_a_study_predicts_again_when_a_test_set_s_object_size_changes(root, tmp_path):
    text = f'recipes = ["vanilla"]\ndata = ["{root}/malaria_bench/thick"]\ntests = ["other"]'
    malaria_bench.build("other", root / "raw", format="coco", object_size=60)
    assert not study(tmp_path, text).failures
    malaria_bench.build("other", root / "raw", format="coco", object_size=20)
    assert list(study(tmp_path, text, dry_run=True).runs.values()) == ["to score"]


def test_an_edited_plug_in_shares_no_stage_and_no_run_with_its_earlier_self(root):
    plugin = Path(shutil.copy(STAGED, "mine.py"))
    Path("own.toml").write_text('extends = "vanilla"\nmethod = "mine"')

    def train(out):
        return malaria_bench.train("own.toml", "thick", out, settings=QUICK, root=root, plugins=plugin, budget=50)

    assert weights(train("a")) == weights(train("b"))
    assert len(list(Path("stages").iterdir())) == 1
    plugin.write_text(plugin.read_text() + "EDITED = True\n")
    with pytest.raises(InputError, match="differs in plug-in code"):
        train("a")
    train("c")
    assert len(list(Path("stages").iterdir())) == 2


def test_a_run_is_not_scored_on_a_rebuild_that_moved_its_training_samples(quick_train, root, tmp_path):
    run, before = quick_train(), open_dataset("thick", root)
    corrected = rebuild(root, tmp_path / "corrected", without_a_box_of("train", root))
    malaria_bench.predict(run, data=corrected, out="found.json")

    moved = rebuild(root, tmp_path / "moved", lambda _, raw: (raw / "samples.csv").unlink())
    trained_on = {field.sample_id for field in before.split("train").fields}
    assert trained_on & {field.sample_id for field in open_dataset(moved).split("test").fields}
    with pytest.raises(InputError, match="split anew"):
        malaria_bench.predict(run, data=moved, out="found.json")


def test_training_needs_no_test_split(quick_train, root):
    copy = shutil.copytree(root / "malaria_bench/thick", Path("copy"))
    for shard in open_dataset(copy).split("test").shards:
        shard.unlink()
    assert weights(quick_train("a", copy)) == weights(quick_train("b"))
