import shutil
from pathlib import Path

import pytest

from tests.report.worked import build_films


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    build_films(root, "films")
    build_films(root, "other", seed=1)
    return root / "malaria_bench"


@pytest.fixture
def films(built_once, _own_folder):
    """The drawn datasets `films` and `other`, built in the test's own folder."""
    return shutil.copytree(built_once, Path("malaria_bench"))
