"""Results of format 1 gain their findings, and lose nothing."""

import shutil
from dataclasses import replace

import pytest

import holistic_consistency as hc
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.results import checking
from holistic_consistency.results.case import Case
from holistic_consistency.results.checking import ensure_findings
from holistic_consistency.results.outcome import outcome_of
from holistic_consistency.results.worklist import read_worklist

NAMES = ("clean", "noisy", "rescored")


def opened(results):
    return [Case.open(results / "cases" / name) for name in NAMES]


def what_must_stay(results):
    return [
        (c.result.run, c.result.mask_key, c.result.hc, c.result.estimate.dice, outcome_of(c))
        for c in opened(results)
    ]


def resume(stored, results, monkeypatch):
    """With the options of the stored runs. It fails if a network would run."""
    monkeypatch.setattr(Scorer, "score", lambda *_: pytest.fail("It was scored again."))
    for case in opened(results):
        names = hc.Settings.__dataclass_fields__
        options = {name: one for name, one in case.result.settings.items() if name in names}
        settings = replace(hc.Settings(**options), calibration=None, orientation=None)
        scan = stored / "scans" / f"{case.result.case}.nii.gz"
        hc.score(scan, model=stored / "model", out=results, settings=settings)


def test_resuming_adds_them_with_no_network(stored, results, monkeypatch):
    before = what_must_stay(results)
    assert {case.result.findings for case in opened(results)} == {None}
    resume(stored, results, monkeypatch)
    assert all(case.result.checked.with_scan for case in opened(results))
    assert what_must_stay(results) == before


def test_opening_adds_them_and_the_case_still_counts_as_finished(stored, results, monkeypatch):
    before = what_must_stay(results)
    for case in opened(results):
        assert ensure_findings(case, None) == Case.open(case.folder) != case
    resume(stored, results, monkeypatch)
    assert what_must_stay(results) == before


def test_a_folder_gains_them_without_its_scans_and_more_with_them(stored, results, tmp_path):
    before, warnings = what_must_stay(results), []
    moved = shutil.move(stored / "scans", tmp_path / "moved")
    blank, *cases = hc.check(results, on_warning=warnings.append)
    assert (blank.status, len(cases)) == ("failed", 3)
    assert "No scan was found for 3 cases" in warnings[0]
    assert None not in [row.findings for row in read_worklist(results)[1:]]
    bright = opened(results)[0].result.structures[0]
    assert (bright.partial, bright.intensity) == (False, None)

    hc.check(results, scans=moved)
    assert opened(results)[0].result.structures[0].intensity > 0
    assert what_must_stay(results) == before


def test_a_damaged_case_is_named_and_left_as_it_is(results):
    (results / "cases/clean/doubt.nrrd").write_bytes(b"")
    first, *_ = hc.check(results)
    assert (first.case, first.status, "doubt.nrrd" in first.notes) == ("clean", "failed", True)
    assert [case.result.findings is None for case in opened(results)] == [True, False, False]


def test_a_fault_in_the_checks_costs_no_score_and_stops_no_case(stored, tmp_path, monkeypatch):
    out, scan = tmp_path / "new", stored / "scans/clean.nii.gz"
    with monkeypatch.context() as broken:
        broken.setattr(checking, "check_mask", lambda *_, **__: 1 / 0)
        for _ in range(2):
            [case] = hc.score(scan, model=stored / "model", out=out)
            assert case.hc > 0.5
            assert checking.CHECKS_FAILED in case.notes
        assert "ZeroDivisionError" in hc.check(out)[0].notes
    [case] = hc.check(out)
    assert (case.status, checking.CHECKS_FAILED in case.notes) == ("scored", False)
