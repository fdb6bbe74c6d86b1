"""`build --download`, against a server on this machine."""

import tomllib
from pathlib import Path

import pytest
import tomli_w

from malaria_bench.core.catalog import find_toml
from malaria_bench.data.builder import read_builder
from malaria_bench.synthetic.chittagong import draw_chittagong_1
from tests.data.loopback import serve
from tests.sources.drawn import assert_built_as_drawn, zip_up


def test_download_then_build(cli):
    drawn = draw_chittagong_1("served", positives=3, negatives=2, fields_per_sample=2, size=(256, 192))
    zips = {f"/{part.name}.zip": zip_up(part, ".").read_bytes() for part in list(Path("served").iterdir())}
    builder = tomllib.loads(find_toml("builders", "chittagong-1").read_text(encoding="utf-8"))
    with serve(lambda request: (200, {}, zips[request.path])) as address:
        for archive in builder["archives"]:
            archive.update(url=f"{address}/{archive['file_name']}", size=len(zips[f"/{archive['file_name']}"]))
        Path("mirror.toml").write_text(tomli_w.dumps(builder), encoding="utf-8")
        cli("build", "mirror.toml", "--raw", "fetched", "--download")
    assert_built_as_drawn("mirror", drawn)


@pytest.mark.parametrize(("name", "place"), [("ibadan", "10.5522/04/12173568"), ("m5", "drive.google.com")])
def test_a_source_that_is_fetched_by_hand_says_from_where(cli, name, place):
    assert not read_builder(name).archives
    assert place in cli("build", name, "--raw", "raw", "--download", code=2).err
