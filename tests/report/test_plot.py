from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from malaria_bench import plot, submit
from malaria_bench.report.kinds import KINDS
from malaria_bench.report.palette import assign_looks
from tests.report import made_up
from tests.report.worked import HALF, PERFECT, own_run, predictions
from tests.scoring.cases import grid, perfect, save, truth_of

MAGIC = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF"}


@pytest.fixture(scope="module")
def grids(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grids")
    made_up.store(folder, made_up.label_efficiency(["ibadan"]) + made_up.magnification(["fcos"]) + made_up.adaptation())
    return folder


def curve(panel, label):
    (line,) = [line for line in panel.lines if line.get_label() == label]
    return line


def legend_colours(figure):
    (legend,) = figure.legends
    keys = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text().split(",")[0]: to_hex(handle.get_color()) for text, handle in keys}


@pytest.mark.parametrize(("kind", "suffix"), list(zip(KINDS, [*MAGIC] * 3, strict=False)))
def test_every_kind_is_written_from_stored_scores_alone(cli, grids, kind, suffix):
    only = [] if KINDS[kind].track else ["--data", "ibadan", "--budget", 5]
    cli("plot", kind, "--leaderboard", grids, *only, "--out", f"figure{suffix}")
    content = Path(f"figure{suffix}").read_bytes()
    assert content.startswith(MAGIC[suffix])
    assert b"/Type3" not in content


def test_budget_curves_show_the_mean_and_sd_of_the_draws(grids):
    (panel,) = plot("budget", leaderboard=grids, methods="milca").axes
    line, _, (bars,) = panel.containers[0]
    assert list(line.get_xdata()) == [0, 5, 10, 25, 50, 75, 100]
    assert line.get_ydata()[[0, -1]].tolist() == pytest.approx([0.42, 0.72])
    assert bars.get_segments()[0][:, 1] == pytest.approx([0.40, 0.44])


def test_the_heat_map_has_training_down_and_testing_across(grids):
    panel = plot("magnification", leaderboard=grids).axes[0]
    assert np.asarray(panel.images[0].get_array()[:2]) == pytest.approx(np.array([[0.6, 0.4, 0.2], [0.35, 0.55, 0.35]]))
    assert [label.get_text() for label in panel.get_yticklabels()] == ["hcm-1000x", "hcm-400x", "hcm-100x"]


def test_adaptation_bars_run_from_source_only_to_the_oracle(grids):
    fast, _ = plot("adaptation", leaderboard=grids).axes
    assert [bar.get_width() for bar in fast.patches] == pytest.approx([0.3, 0.26, 0.55, 0.68, 0.7])
    assert "0.68  95%" in [text.get_text() for text in fast.texts]
    assert "simulated" in fast.get_title("left")


def test_a_method_keeps_its_colour_across_kinds_and_filters(grids):
    everything = legend_colours(plot("iou", leaderboard=grids))
    assert legend_colours(plot("budget", leaderboard=grids)).items() <= everything.items()
    assert legend_colours(plot("pr", leaderboard=grids, methods="registered")) == {
        "registered": everything["registered"]
    }
    assert to_hex(plot("adaptation", leaderboard=grids).axes[0].patches[3].get_facecolor()) == everything["registered"]


@given(st.sets(st.text(max_size=6) | st.sampled_from(["vanilla", "milca", "oracle"]), max_size=30))
def test_methods_never_look_alike(names):
    looks = assign_looks(names)
    assert len(set(looks.values())) == len(names)
    assert len({look.colour for look in looks.values()}) >= min(len(names), 8)
    assert looks.items() <= assign_looks(names, ["guest", "semisl"]).items()


@pytest.mark.usefixtures("films")
class TestSubmissions:
    def test_side_by_side_with_the_curves_worked_by_hand(self):
        files = [predictions(HALF, "half.json"), predictions(PERFECT, "perfect.json")]
        (panel,) = plot("pr", files, data="films").axes
        assert curve(panel, "half").get_ydata().tolist() == [1] * 51 + [0] * 50
        assert curve(panel, "perfect").get_ydata().tolist() == [1] * 101
        assert panel.get_title("left") == "films (drawn)"
        (panel,) = plot("roc", files, data="films", names=["a", "b"]).axes
        areas = [np.trapezoid(*curve(panel, name).get_data()[::-1]) for name in "ab"]
        assert areas == pytest.approx([1 / 3, 1])

    def test_the_count_scatter_gives_both_r2(self):
        (panel,) = plot("counts", predictions(), data="films").axes
        assert panel.collections[0].get_offsets().tolist() == [[0, 1], [1, 0], [2, 2]]
        assert panel.texts[0].get_text() == "R² −0.50\nPearson R² 0.18"

    def test_files_of_one_name_do_not_fold(self):
        for folder in "ab":
            Path(folder).mkdir()
        files = [predictions(HALF, "a/out.json"), predictions(PERFECT, "b/out.json")]
        assert list(legend_colours(plot("iou", files, data="films"))) == list(map(str, files))

    def test_beside_entries_and_against_a_coco_file(self, built_once):
        submit(own_run(), "films")
        figure = plot("iou", predictions(PERFECT, "new.json"), data="films", leaderboard="leaderboards")
        assert (len(figure.axes), list(legend_colours(figure))) == (1, ["new", "vanilla"])
        (panel,) = plot("iou", "new.json", data=built_once.parent / "raw-films" / "test.json").axes
        assert curve(panel, "new").get_ydata().tolist() == [1] * 18

    def test_our_own_runs_need_no_options_for_a_track(self):
        files = [own_run(HALF, "few.json", budget=5, threshold=0.5), own_run(PERFECT, "all.json")]
        line = plot("budget", files).axes[0].containers[0][0]
        assert line.get_xydata() == pytest.approx(np.array([[5, 51 / 101], [100, 1]]))

    @pytest.mark.parametrize("entered", [False, True])
    def test_overlays_put_each_outcome_on_its_field(self, entered):
        source = submit(own_run(threshold=0.5), "films") if entered else own_run(threshold=0.5)
        figure = plot("overlay", source, images=[1, "f2.png", "f4"], out="fields.png")
        drawn = [
            {each.get_label(): [path.get_extents().bounds for path in each.get_paths()] for each in panel.collections}
            for panel in figure.axes
        ]
        assert [{label: boxes for label, boxes in panel.items() if boxes} for panel in drawn] == [
            {"hit": [(10, 10, 20, 20), (60, 40, 20, 20)]},
            {"miss": [(30, 50, 20, 20)]},
            {"false alarm": [(40, 40, 20, 20)]},
        ]

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["rock"], "Did you mean 'roc'"),
            (["iou", "--out", "figure.gif"], ".png, .svg, .pdf"),
            (["iou", "--leaderboard", "typo"], "has no entries"),
            (["iou", "--method", "vanila"], "Did you mean 'vanilla'"),
            (["iou", "--data", "other"], "Its test sets are: films"),
            (["iou", "missing.json"], "does not exist"),
            (["iou", "predictions.json"], "Pass --data"),
            (["iou", "run.json", "--name", "a", "--name", "b"], "Name each once"),
            (["adaptation"], "needs a run with a target"),
            (["overlay", "--image", "f99"], "does not name one field"),
            (["overlay", "--root", "elsewhere"], "is not built here"),
        ],
    )
    def test_bad_requests_are_refused(self, cli, arguments, message):
        submit(own_run(), "films")
        predictions()
        assert message in cli("plot", *arguments, code=2).err
        assert not list(Path().glob("*.png"))


def test_white_cells_are_left_out_of_a_submissions_curve_as_in_eval(cli):
    truth = truth_of([grid(2) + grid(2, 2, start=2)], ("parasite", "leucocyte"))
    rows, data = save("rows.json", perfect(truth)[:2]), save("truth.json", truth)
    cli("plot", "iou", rows, "--data", data, "--white-cells", "leucocyte")
    for white_cells, ap in [((), 0.5), ("leucocyte", 1)]:
        (panel,) = plot("iou", rows, data=data, white_cells=white_cells).axes
        assert set(max(panel.lines, key=lambda line: len(line.get_ydata())).get_ydata()) == {ap}


def test_rows_with_and_without_a_time_limit_are_two_curves(tmp_path):
    limits = ({}, {"max_time": 180})
    made_up.store(tmp_path, [made_up.entry(budget=share, settings=each) for share in (5, 25) for each in limits])
    (legend,) = plot("budget", leaderboard=tmp_path).legends
    assert [text.get_text() for text in legend.get_texts()] == ["vanilla", "vanilla, 180 s"]
