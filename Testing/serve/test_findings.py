"""A folder that no model saw, in the browser."""

from playwright.sync_api import expect

from holistic_consistency.results.decisions import read_decisions
from serve.visitor import Server
from support import results
from support.guided import FIXABLE, with_a_stray_piece

MARKUP = "<img src=x onerror=alert(1)>"


def test_findings_are_fixed_and_dismissed_with_no_model(tmp_path, visit):
    findings = [*FIXABLE, results.finding(None, 0.1, box=None, text=MARKUP)]
    case = results.write_mask_only(tmp_path, drawn=with_a_stray_piece(), findings=findings)
    results.write_mask_only(tmp_path, case="clean", findings=[])
    with Server(tmp_path) as server:
        ada = visit(server, "Ada")
        ada.sees("phantom")
        rows = ada["#findings .row"]
        expect(ada["#rows .finding"]).to_have_text(
            ["Serious. liver: stray. (3 more)", "No findings"]
        )
        expect(rows.last).to_contain_text(MARKUP)
        for needless in ("#hc", "#rows .hc >> nth=0", "#legend", "[data-layout=models]", "#audit"):
            expect(ada[needless]).to_be_hidden()

        before = ada.picture()
        ada.click("Fix…")
        expect(ada["#fix-preview"]).to_contain_text("Removes")
        assert ada.picture() != before
        ada.click("Apply")
        expect(rows.first).to_contain_text("edited")
        ada.press("Control+z")
        expect(rows.first).not_to_contain_text("edited")
        ada.click("Fix…")
        ada.click("Apply")

        ada.press("h")
        expect(ada["#brush-structure"]).to_have_value("kidney")
        ada.click("Dismiss")
        expect(rows.nth(1)).to_contain_text("dismissed")
        ada.click("Bring back")
        expect(rows.nth(1)).not_to_contain_text("dismissed")
        ada.click("Accept")
        ada.sees("clean")
        expect(ada["#findings"]).to_contain_text("no proof")
    assert read_decisions(case.folder)[0].changed_voxels == {"liver": 27}
