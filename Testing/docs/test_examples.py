"""The manual's Python, as it is printed. That of other-networks.md runs with its commands."""

import shutil

import numpy as np
import pytest

from docs.pages import MANUAL, ROOT, examples
from holistic_consistency.results.case import Case

API, FORMATS = ROOT / "docs/python-api.md", ROOT / "docs/file-formats.md"


def run(code):
    exec(code, names := {})
    return names


def test_no_page_has_examples_that_are_not_run():
    with_code = {page.name for page in MANUAL if examples(page, "python")}
    assert with_code == {API.name, FORMATS.name, "other-networks.md"}


@pytest.mark.parametrize(
    ("code", "printed"),
    list(
        zip(
            examples(API, "python"),
            ["colin27_left scored", "colin27_left [", "is no truth", "0.82"],
            strict=True,
        )
    ),
    ids=["score", "no model", "compare", "arrays"],
)
def test_the_api(code, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run(code)
    assert printed in capsys.readouterr().out


def test_stored_files_can_be_read_without_this_package(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "Testing/formats/format1/results/cases/clean", tmp_path / "a")
    monkeypatch.chdir(folder)
    member, draft = map(run, examples(FORMATS, "python"))
    case = Case.open(folder)
    labels = case.read_mask()[0].to_labels()
    difference = case.read_member(case.result.members[1])
    assert np.array_equal(np.flatnonzero(member["member"] != labels), difference.indices)
    assert draft["first_layer"].any()
