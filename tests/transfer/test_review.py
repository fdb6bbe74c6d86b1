import json
import re
from pathlib import Path

import numpy as np
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select, WebDriverWait

from malaria_bench.formats.voc import parse_voc
from tests.browser import chromium
from tests.transfer.films import save

MARKUP = "<img src=x onerror=alert(1)>&amp;"


def test_decisions_made_on_the_page_come_back_as_annotations(cli, tree, tmp_path):
    for path in list(tree.rglob("*test00000*")):
        path.rename(path.with_name(path.name.replace("test00000", MARKUP)))
    save(next(tree.glob("Images/LCM/test/400x/*")), np.full((200, 200, 3), 200, np.uint8))
    cli("transfer", "tree", tree, "--out", "out")

    with chromium(tmp_path) as page:
        page.set_window_size(1400, 1400)
        page.get(Path("out/review/index.html").resolve().as_uri())
        cards = page.find_elements("css selector", "article")
        titles, facts = ([card.find_element("css selector", part).text for card in cards] for part in ("h2", ".facts"))
        assert MARKUP.replace(" ", "") in titles[0]
        assert not page.find_elements("css selector", "img")
        assert "the target is blank" in facts[0]
        certainties = [float(re.match(r"Certainty (\S+)", line)[1]) for line in facts[1:]]
        assert (len(certainties), certainties) == (14, sorted(certainties))

        Select(page.find_element("id", "class")).select_by_value("schizont")
        photo = cards[0].find_element("css selector", ".target svg")
        quarter = photo.size["width"] // 4
        for _ in range(2):
            ActionChains(page).click_and_hold(photo).move_by_offset(quarter, quarter).release().perform()
        ActionChains(page).click(photo.find_element("css selector", "rect")).perform()
        page.execute_script("arguments[0].click()", cards[1].find_element("css selector", "[value=reject]"))
        page.execute_script("arguments[0].click()", cards[2].find_element("css selector", "[value=accept]"))
        assert page.find_element("id", "count").text == "3 of 15 decided"
        page.find_element("id", "save").click()
        WebDriverWait(page, 60).until(lambda _: any(map(Path.read_bytes, Path().glob("corrections.json"))))

    cli("transfer", "tree", tree, "--out", "out", "--corrections", "corrections.json")
    fields = json.loads(Path("out/transfer.json").read_text())["fields"]
    statuses = {f"{field['region']}, {field['view']}": field["status"] for field in fields}
    assert [statuses[title] for title in titles[:4]] == ["corrected", "rejected", "accepted", "transferred"]
    drawn = parse_voc(next(Path("out/Annotations/LCM/test/400x").iterdir()).read_bytes(), "drawn")
    assert drawn.names == ["schizont"]
    np.testing.assert_allclose(drawn.boxes, [[100, 100, 50, 50]], atol=1)
