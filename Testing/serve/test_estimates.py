"""Estimates, suggestions and the audit sample, in Chromium."""

from playwright.sync_api import expect

from holistic_consistency.results.audit import read_corrections
from holistic_consistency.results.audit_file import read_audit
from holistic_consistency.results.decisions import read_decisions
from serve.visitor import Server
from support.results import write_estimated_cohort


def test_from_an_estimate_through_an_audit(visit, tmp_path):
    folder = write_estimated_cohort(tmp_path / "results")
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.sees("wrong")
        expect(ada["#listed"]).to_have_text("3 cases, most doubtful first, by findings and scores")
        expect(ada["#rows .suggestion"]).to_have_text(["likely wrong", "check", "likely fine"])
        expect(ada["#headline"]).to_have_text("Estimated Dice 0.50 (0.44 to 0.55)")
        expect(ada["#suggestion"]).to_have_text("Likely wrong")
        expect(ada["#reason"]).to_have_text("The <b>reason</b> for wrong.")
        expect(ada["#notices"]).to_contain_text("smaller than any")
        expect(ada["#structures .row"].first).to_contain_text("Estimated Dice 0.30 (0.24 to 0.35)")
        expect(ada["#declaration"]).to_be_hidden()
        ada.click("Paint")
        ada.drag((0.3, 0.3), (0.35, 0.3))
        expect(ada["#headline"]).to_contain_text("Before edits: estimated Dice 0.50")
        ada.click("Reject")
        ada.sees("unsure")
        [decision] = read_decisions(folder / "cases" / "wrong")
        assert (decision.estimate.dice, decision.estimate.suggestion) == (0.5, "likely wrong")

        ada.click("Draw an audit sample")
        ada["#audit-size"].fill("2")
        ada.click("Draw the sample")
        expect(ada["#listed"]).to_have_text("2 cases, in the order drawn")
        expect(ada["#rows .figures"]).to_have_text(["withheld"] * 2)
        ada["#rows .row"].first.click()
        for done, case in enumerate(read_audit(folder).cases):
            ada.sees(case)
            expect(ada["#audit"]).to_have_text(f"Audit: {done} of 2 corrected in full")
            expect(ada["#headline"]).to_contain_text("correct it in full")
            assert "Estimated Dice" not in ada["aside"].inner_html()
            expect(ada["#in-full"]).not_to_be_checked()
            ada["#in-full"].check()
            ada.press("Control+k")
        expect(ada["#notices"]).to_contain_text("--audit --out")
        assert all(correction.decision for correction in read_corrections(folder))
