import pytest
from filelock import FileLock

import malaria_bench
from malaria_bench.synthetic.thick_coco import draw_thick_coco
from tests.training.quick import QUICK


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A root with the drawn dataset `thick` built in it, and its source in `raw`."""
    folder = tmp_path_factory.mktemp("root")
    draw_thick_coco(folder / "raw", samples=20, fields_per_sample=2, size=256)
    malaria_bench.build("thick", folder / "raw", format="coco", root=folder)
    return folder


@pytest.fixture(scope="session")
def trained(root, worker_id):
    """A run that has learnt `thick`, from the Hub's weights. The first worker to ask trains it for all."""
    folder = root if worker_id == "master" else root.parents[1]
    with FileLock(folder / "trained.lock"):
        return malaria_bench.train("vanilla", "thick", folder / "trained", settings={"steps": 250}, root=root)


@pytest.fixture
def quick_train(root, tmp_path):
    def run(name="run", data="thick", settings=None, **options):
        options.setdefault("root", root)
        return malaria_bench.train("vanilla", data, tmp_path / name, settings=QUICK | (settings or {}), **options)

    return run
