import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import malaria_bench
from malaria_bench.formats.escaping import for_file_name, for_latex, for_markdown
from tests.report.made_up import HOSTILE_NAMES, hostile, store


class Cells(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.cells, self.tags, self._open = [], [], False
        self.feed(page)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)
        self._open = tag == "td"
        self.cells += [""] * self._open

    def handle_endtag(self, _):
        self._open = False

    def handle_data(self, data):
        if self._open:
            self.cells[-1] += data


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    store(folder, hostile())
    malaria_bench.leaderboard(folder, root=folder)
    return folder


def test_markdown_and_html(folder):
    markdown = Cells(rendered((folder / "README.md").read_text("utf-8")))
    site = Cells((folder / "index.html").read_text("utf-8"))
    assert set(HOSTILE_NAMES) <= set(site.cells)
    assert markdown.cells == site.cells
    assert (markdown.tags.count("script"), site.tags.count("script")) == (0, 1)


@given(st.text(st.sampled_from("\\`*_[]()<>|~$&#!@:/;.-=w ab1"), max_size=20).map(str.strip))
def test_any_text_survives_a_markdown_table(text):
    assert Cells(rendered(f"| a | b |\n|---|---|\n| {for_markdown(text)} | end |")).cells == [text, "end"]


def test_csv_holds_no_formula_and_keeps_negative_numbers(folder):
    rows = list(csv.DictReader(io.StringIO((folder / "tables/results-real.csv").read_text("utf-8-sig"))))
    assert {row["Method"] for row in rows} == {"'" * (name[0] in "=+-@") + name for name in HOSTILE_NAMES}
    assert min(float(row["Count R²"]) for row in rows) < 0


def test_latex_by_hand():
    assert for_latex(r"a|b_c & 5% \input{x} $x$") == r"a\textbar{}b\_c \& 5\% \textbackslash{}input\{x\} \$x\$"
    assert for_latex("[a--b]") == "{[}a-{}-b{]}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_latex_table_compiles(folder):
    tables = "\n\\clearpage\n".join(path.read_text("utf-8") for path in folder.glob("tables/*.tex"))
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + tables + r"\end{document}"
    Path("all.tex").write_text(document, "utf-8")
    result = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "all.tex"], check=False)
    assert result.returncode == 0, Path("all.log").read_text(errors="replace")[-1500:]


@pytest.mark.parametrize("kind", ["iou", "counts", "budget", "magnification", "adaptation"])
def test_figures_print_names_letter_for_letter(folder, kind):
    figure = malaria_bench.plot(kind, leaderboard=folder)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig("figure.svg")
    texts = [node.text or "" for node in ElementTree.parse("figure.svg").iterfind(".//{*}text")]
    assert [name for name in HOSTILE_NAMES if not any(text.startswith(name) for text in texts)] == []


def test_file_names(folder):
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in folder.rglob("*"))
    assert [for_file_name(name) for name in ("../../x", "..", "模型")] == ["x", "unnamed", "unnamed"]


def test_terminal(folder, cli):
    printed = cli("leaderboard", folder).out
    assert all(f" {name} " in printed for name in HOSTILE_NAMES)
