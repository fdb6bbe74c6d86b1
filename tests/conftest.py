import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import malaria_bench
from malaria_bench.cli.app import main
from malaria_bench.synthetic.m5 import draw_m5

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
SLOWEST_FOLDERS = ("tests", "training", "reliability")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Each worker has a core, and so one thread. The processes that its tests start inherit that."""
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"


def pytest_collection_modifyitems(items):
    """Short files go last, so that the workers finish together."""
    items.sort(key=lambda item: item.path.parent.name not in SLOWEST_FOLDERS)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real blood films are not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def m5_root(tmp_path_factory):
    """A root with a drawn `m5` built in it, and its source in `raw`."""
    folder = tmp_path_factory.mktemp("m5")
    draw_m5(folder / "raw", regions=6, traps=False)
    malaria_bench.build("m5", folder / "raw", root=folder)
    return folder


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MALARIA_BENCH_ROOT", raising=False)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the real command in this process, and check its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["malaria-bench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
