import json
from pathlib import Path

import numpy as np
import pytest

from malaria_bench.formats.photos import resize
from malaria_bench.transfer.aids import follow_patch
from tests.transfer.films import film, save, view_of


def slide():
    return film(size=(1200, 900), side=24).pixels


def frame(x, y, size=(480, 360)):
    """The view centred on that corner between pixels of the slide."""
    return slide()[y - size[1] // 2 :, x - size[0] // 2 :][: size[1], : size[0]]


def patch(x=800, y=300):
    return resize(frame(x, y, (240, 180)), (720, 540))


def test_find_names_the_place_of_a_patch_in_25_times_its_area(cli):
    files = save(Path("patch.png"), patch()), save(Path("wide.png"), view_of(slide(), blur=1, contrast=0.6)[0])
    found = json.loads(cli("transfer", "find", *files, "--json", "--overlay", "where.png").out)
    np.testing.assert_allclose([found["centre"], found["offset"]], [[799.5, 299.5], [200, -150]], atol=0.3)
    assert found["scale"] == pytest.approx(1 / 3, abs=0.002)
    assert Path("where.png").exists()
    save(files[0], film(1, (240, 180), 24).pixels)
    assert json.loads(cli("transfer", "find", *files, "--json", code=1).out)["found"] is False


def test_offset_between_lenses_leaves_out_a_pair_that_does_not_match(cli):
    views = [
        patch(400, 300),
        frame(430, 280),
        patch(700, 500),
        frame(730, 480),
        patch(),
        np.zeros((99, 99, 3), np.uint8),
    ]
    files = [save(Path(f"{number}.png"), view) for number, view in enumerate(views)]
    fitted = json.loads(cli("transfer", "offset", *files, "--json").out)
    np.testing.assert_allclose(fitted["pixels"], [-30, 20], atol=0.3)
    assert (fitted["pairs"], fitted["unmatched"]) == (2, {"3": "the target is blank"})
    assert "pair 3 has no map" in cli("transfer", "offset", *files).out
    assert "no partner" in cli("transfer", "offset", *files[:3], code=2).err


def test_offset_between_stages_is_found_from_views_that_are_off_centre(cli):
    # The second stage reads 12.5 and -3 more, and its y axis runs against the picture's. A pixel is 0.01.
    def calibrate(slips, code=0):
        rows, files = ["First X;First Y;Second X;Second Y"], []
        for number, (right, down) in enumerate(slips):
            x, y = 400 + 50 * number, 400
            files += [
                save(Path(f"a{number}.png"), frame(x, y)),
                save(Path(f"b{number}.png"), frame(x + right, y + down)),
            ]
            rows.append(f"{x / 100};{-y / 100};{(x + right) / 100 + 12.5};{-(y + down) / 100 - 3}")
        Path("stage.csv").write_text("\n".join(rows))
        return cli("transfer", "offset", *files, "--readings", "stage.csv", "--json", code=code)

    fitted = json.loads(calibrate([(60, 10), (-20, 50), (30, -40), (80, 70)]).out)
    np.testing.assert_allclose(fitted["stage"], [12.5, -3], atol=0.005)
    assert "how far the stage moves" in calibrate([(60, 10)] * 3, code=2).err


def test_follow_says_which_way_to_move_until_the_patch_is_in_place(cli):
    frames = [frame(700, 380), np.zeros((360, 480, 3), np.uint8), frame(760, 300), frame(800, 300)]
    files = [save(Path(f"{number}.png"), pixels) for number, pixels in enumerate([patch(), *frames])]
    advice = [line.partition("; ")[2] or line for line in cli("transfer", "follow", *files).out.splitlines()]
    assert advice == [
        "move left 100 px and down 80 px",
        "2.png: no map: the target is blank",
        "move left 40 px",
        "stop: the patch is in place",
    ]
    aimed = cli("transfer", "follow", files[0], files[-1], "--aim", -30, 20, "--inverted", "--json")
    assert json.loads(aimed.out)["advice"] == "move right 30 px and up 20 px"


def test_a_patch_that_slid_out_of_sight_is_still_pointed_to():
    *_, last = follow_patch(patch(), [frame(x, 300) for x in (750, 550, 350)])
    assert not last.in_sight
    np.testing.assert_allclose(last.move, [-450, 0], atol=1)
