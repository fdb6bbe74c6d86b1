from pathlib import Path

import pytest

from malaria_bench.synthetic.iml import draw_iml
from tests.sources.drawn import assert_built_as_drawn, zip_up


@pytest.mark.parametrize(("photos_folder", "zipped"), [("IML_Malaria", True), ("images", False)])
def test_iml_builds_as_drawn(cli, photos_folder, zipped):
    drawn = draw_iml("raw", photos_folder=photos_folder)
    cli("build", "iml", "--raw", zip_up("raw", ".") if zipped else Path("raw"))
    assert_built_as_drawn("iml", drawn)
