import shutil

import pytest

import malaria_bench
from tests.browser import chromium
from tests.report.made_up import HOSTILE_NAMES, entry, store


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    runs = [entry(name, 0.1 * (place + 1)) for place, name in enumerate(HOSTILE_NAMES)]
    runs += [entry("few", 0.95, budget=5, settings={}), entry("some", 0.05, budget=25, settings={"max_time": 90})]
    store(folder, runs)
    alone = tmp_path_factory.mktemp("alone") / "index.html"  # away from plots/, to prove that it needs no other file
    shutil.copy(malaria_bench.leaderboard(folder, root=folder).page, alone)

    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        driver.get(alone.as_uri())
        yield driver


def header(browser, name):
    return browser.find_element("xpath", f"//table[@id='results-real']//button[text()='{name}']")


def column(browser, name):
    script = """const th = arguments[0].parentNode;
        return [...th.closest("table").tBodies[0].rows].map((row) => row.cells[th.cellIndex].textContent);"""
    return browser.execute_script(script, header(browser, name))


def test_clicks_sort_down_then_up_then_restore_the_ranking(browser):
    ranked = [*reversed(HOSTILE_NAMES), "some", "few"]
    assert column(browser, "Method") == ranked
    header(browser, "AP50").click()
    assert column(browser, "Method") == ["few", *reversed(HOSTILE_NAMES), "some"]
    header(browser, "AP50").click()
    assert column(browser, "Method") == ["some", *HOSTILE_NAMES, "few"]
    header(browser, "AP50").click()
    assert column(browser, "Method") == ranked


def test_numbers_sort_as_numbers_with_undefined_ones_last(browser):
    seen = []
    for _ in range(3):
        header(browser, "Time limit").click()
        seen.append([text.split()[0] for text in column(browser, "Time limit")])
    assert seen[:2] == [["180"] * 8 + ["90", "–"], ["90"] + ["180"] * 8 + ["–"]]


def test_the_page_stands_alone_and_runs_only_its_own_script(browser):
    widths = browser.execute_script("return [...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == 5
    assert all(widths)
    assert browser.execute_script("return [document.scripts.length, performance.getEntriesByType('resource')]") == [
        1,
        [],
    ]
    assert browser.get_log("browser") == []


def test_a_phone_scrolls_the_tables_and_not_the_page(browser):
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    width = browser.execute_script("return document.documentElement.scrollWidth")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 375
