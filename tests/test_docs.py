"""The docs say what the product does."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import pytest
import yaml
from markdown_it import MarkdownIt

import malaria_bench
from malaria_bench.core.catalog import SHIPPED, shipped_names
from malaria_bench.synthetic.iml import draw_iml
from malaria_bench.training.recipes import resolve_recipe
from tests.data.loopback import serve
from tests.training.quick import QUICK_FLAGS

DOCS = SHIPPED / "docs"
PAGES = sorted([*SHIPPED.glob("*.md"), *DOCS.rglob("*.md"), SHIPPED / "leaderboards/README.md"])


def blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens, found = blocks(page), []
    for place in (place for place, token in enumerate(tokens) if token.type == "heading_open"):
        title = "".join(part.content for part in tokens[place + 1].children)
        found.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {name + (f"-{n}" if (n := found[:place].count(name)) else "") for place, name in enumerate(found)}


def broken_links(page):
    parts = [part for block in blocks(page) for part in block.children or ()]
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        address = urlsplit(link)
        target = page.parent / unquote(address.path) if address.path else page
        if address.scheme:
            continue
        if not target.exists() or (address.fragment and unquote(address.fragment) not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(SHIPPED).as_posix())
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_the_link_check_finds_what_is_broken(tmp_path):
    links = "[a](#the-fast-one) [b](#the-fast-one-1) [c](#code) ![d](lost.png) [e](page.md#lost)"
    (tmp_path / "page.md").write_text(f"# The `fast` one?\n# The fast one\n```\n# code\n```\n{links}")
    assert list(broken_links(tmp_path / "page.md")) == ["#code", "lost.png", "page.md#lost"]


def test_the_index_of_methods_gives_every_recipe_its_supervision():
    rows = re.findall(r"^\| \[`(.+?)`\].*\| (.+) \|$", (DOCS / "methods.md").read_text(encoding="utf-8"), re.MULTILINE)
    recipes = {name: resolve_recipe(name) for name in shipped_names("baselines")}
    assert {name: set(cell.lower().split(", ")) for name, cell in rows} == {
        name: set(recipe.method.supervision(recipe.settings)) for name, recipe in recipes.items()
    }


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((SHIPPED / "CITATION.cff").read_text())["version"] == malaria_bench.__version__


@pytest.fixture
def drawn_download(tmp_path_factory, monkeypatch):
    """Whatever is downloaded comes from a server on this machine, which has a drawn copy of IML's zip file."""
    folder = tmp_path_factory.mktemp("served")
    draw_iml(folder / "iml", fields=30)
    archive, stream = Path(shutil.make_archive(folder / "iml", "zip", folder, "iml")).read_bytes(), httpx.stream
    with serve(lambda _: (200, {}, archive)) as address:
        monkeypatch.setattr(httpx, "stream", lambda method, _, **options: stream(method, address, **options))
        yield


@pytest.mark.usefixtures("drawn_download")
def test_the_tutorial_leads_from_a_download_to_a_leaderboard(cli):
    """Runs the page's own code blocks. The download is drawn, and `train` also gets flags that cut it to four steps."""
    for block in (block for block in blocks(DOCS / "tutorial.md") if block.type == "fence"):
        if block.info == "python":
            Path("dark_spot.py").write_text(block.content)
            continue
        for program, *arguments in map(shlex.split, block.content.replace("\\\n", " ").splitlines()):
            if program == "python":
                runpy.run_path(*arguments)
            else:
                assert program == "malaria-bench"
                cli(*arguments, *(QUICK_FLAGS if arguments[0] == "train" else ()))

    board = malaria_bench.leaderboard("board", check=True)
    assert board.problems == board.unchecked == []
    assert sorted(board.tables["results-drawn"]["Method"]) == ["dark-spot", "vanilla"]
    assert all(Path(name).is_file() for name in ("iml-sheet.png", "board/index.html", "iou.png"))
