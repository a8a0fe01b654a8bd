"""The report's search, in Chromium, under the page's own security policy."""

from holistic_consistency.results.report.cohort import write_summaries
from serve.visitor import chromium
from support.cohorts import amend, write_balls
from support.results import finding


def test_every_word_must_match(tmp_path):
    for n, (name, source) in enumerate(
        [("rib_left", "North"), ("rib_left", "South"), ("x", "South")]
    ):
        amend(write_balls(tmp_path, f"case{n}", n), findings=(finding(name),), source=source)
    write_summaries(tmp_path)
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        shown = page.locator(".part .row:visible a")
        page.fill("#search", "south Rib left")
        assert shown.all_text_contents() == ["case1"]
        assert page.text_content("#matches") == "1 found"
        page.fill("#search", "")
        assert shown.count() == 3
