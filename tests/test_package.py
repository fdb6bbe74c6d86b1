"""The sdist, and the wheel that is made from it, away from the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import malaria_bench
from malaria_bench.core.catalog import SHIPPED
from malaria_bench.synthetic.iml import draw_iml

DATA_FOLDERS = ("baselines", "builders", "leaderboards")
STRAYS = ("downloads/iml.zip", "iml-coco/train.json", "leaderboards/.lock", "malaria_bench/core/__pycache__/a.pyc")
RUN_COMMANDS = """
import json, sys
from importlib.metadata import entry_points
(script,) = entry_points(group="console_scripts", name="malaria-bench")
for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        script.load()()
    except SystemExit as stop:
        assert not stop.code, arguments
print(sys.modules["malaria_bench"].__file__)
"""


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def sources():
    if not (SHIPPED / ".git").exists():
        pytest.skip("this is not a git clone")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=SHIPPED, text=True).split("\0")
    return {name for name in names if (SHIPPED / name).is_file()}


@pytest.fixture(scope="module")
def unpacked(sources, tmp_path_factory):
    """`sdist` and `wheel`, made from a copy of the checkout that someone has worked in."""
    folder = tmp_path_factory.mktemp("package")
    checkout = folder / "checkout"
    for name in (*sources, *STRAYS):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_bytes((SHIPPED / name).read_bytes() if name in sources else b"stray")
    draw_iml(folder / "raw")
    malaria_bench.build("iml", folder / "raw", root=checkout)

    (archive,) = SdistBuilder(str(checkout)).build(directory=str(folder))
    shutil.unpack_archive(archive, folder)
    Path(archive.removesuffix(".tar.gz")).rename(folder / "sdist")
    (wheel,) = WheelBuilder(str(folder / "sdist")).build(directory=str(folder), versions=["standard"])
    shutil.unpack_archive(wheel, folder / "wheel", "zip")
    return folder


def test_they_hold_the_code_and_the_data_and_nothing_stray(unpacked, sources):
    assert files_in(unpacked / "sdist") - sources == {"PKG-INFO"}
    wanted = {name for name in sources if name.startswith("malaria_bench/")}
    wanted |= {f"malaria_bench/_shipped/{name}" for name in sources if name.split("/")[0] in DATA_FOLDERS}
    assert {name for name in files_in(unpacked / "wheel") if ".dist-info/" not in name} == wanted


def test_the_wheel_works_without_the_checkout(unpacked):
    Path("none.json").write_text("[]")
    commands = [
        ["list"],
        ["build", "iml", f"--raw={unpacked / 'raw'}"],
        ["eval", "none.json", "--data=iml"],
        ["submit", "none.json", "--data=iml", "--method=nothing", "--trained-on=iml", "--supervision=boxes"],
        ["leaderboard"],
        ["plot", "iou"],
    ]
    # -S leaves out the .pth file through which the checkout is installed.
    path = os.pathsep.join([str(unpacked / "wheel"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-c", RUN_COMMANDS, json.dumps(commands)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.splitlines()[-1]).is_relative_to(unpacked / "wheel")
    assert all(name in done.stdout for name in ("chittagong-1", "mean-teacher", "m5-adaptation", "AP50"))
    assert "as reported" in Path("leaderboards/index.html").read_text(encoding="utf-8")
    assert Path("iou.png").is_file()


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((SHIPPED / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    imported = set()
    for file in (SHIPPED / "malaria_bench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    outside = {name.split(".")[0] for name in imported} - {*sys.stdlib_module_names, "malaria_bench"}
    providers = packages_distributions()
    assert "torch" in outside
    assert [name for name in outside if declared.isdisjoint(map(canonicalize_name, providers.get(name, ())))] == []
