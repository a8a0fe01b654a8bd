"""What the manual points to exists."""

import re

import pytest

from docs.pages import MANUAL, ROOT, anchors, prose

TESTING = ROOT / "Testing"
PAGES = [*MANUAL, *TESTING.rglob("README.md"), *(ROOT / "HolisticConsistency").rglob("README.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(docs/(.+\.md)\)", prose(MANUAL[0]), re.M)
    assert sorted(listed) == [page.name for page in MANUAL[1:]]


def test_each_common_failure_has_its_tests():
    table = prose(TESTING / "README.md").partition("## Failures")[2]
    rows = [re.findall(r"`([\w/]+\.py)::(\w+)`", row) for row in table.splitlines() if "::" in row]
    assert len(rows) == 16
    for file, test in (named for row in rows for named in row):
        assert f"def {test}(" in (TESTING / file).read_text("utf-8")
