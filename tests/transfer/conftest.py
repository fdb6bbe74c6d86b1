import shutil

import pytest

from malaria_bench import build
from malaria_bench.synthetic.iml import draw_iml
from malaria_bench.synthetic.microscope_tree import simulate_tree


@pytest.fixture(scope="session")
def _simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    draw_iml(folder / "raw")
    simulate_tree(build("iml", folder / "raw", root=folder), folder / "tree", limit=1)
    return folder / "tree"


@pytest.fixture
def tree(_simulated, tmp_path):
    """A six-view tree of drawn films, with a region in each split."""
    return shutil.copytree(_simulated, tmp_path / "tree")
