"""A reviewer at Chromium, against the real command, where torch can't be imported."""

import base64
import io
import re
import shutil
import signal
import time

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.decisions import read_decided_mask, read_decisions, write_decision
from holistic_consistency.review.claims import Claims
from serve.visitor import DEADLINE_SECONDS, Server, Visitor
from support import results
from support.guided import GUIDED

MARKUP = "<img src=x onerror=alert(1)> {{ 6*7 }}"


def decisions(folder, case):
    return read_decisions(case_folder(folder, case))


def stored_labels(folder, case):
    stored = Case.open(case_folder(folder, case))
    return read_decided_mask(stored, decisions(folder, case)[-1])[0].to_labels()


def pixels(visitor, view=0):
    encoded = base64.b64decode(visitor.picture(view).split(",")[1])
    return np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB")).astype(int)


def volume(visitor, structure):
    return visitor["#structures .row"].filter(has_text=structure).locator("small").first


def paint_a_line(visitor):
    visitor.click("Paint")
    visitor.drag((-0.3, -0.3), (-0.1, -0.3))
    expect(visitor["#live"]).to_be_visible()


def test_an_edit_and_its_decision_outlive_the_server(tmp_path, visit):
    results.write_result(tmp_path, case="better", structures=results.STRUCTURES[:3])
    results.write_result(tmp_path, case="worst", findings=GUIDED)
    with Server(tmp_path) as server:
        ada = visit(server, "Ada")
        ada.sees("worst")
        expect(ada["#rows .name"]).to_have_text(["worst", "better"])
        expect(ada["#finding-line"]).to_contain_text("Finding 1 of")
        ada.press("h")
        expect(ada["#finding-line"]).to_contain_text("Finding 2 of")
        ada["#findings .row"].filter(has_text="liver").first.click()
        expect(ada["#finding-line"]).to_contain_text("more liver")
        expect(volume(ada, "liver")).to_have_text("1.5 ml")
        ada[".view input"].first.fill("9")
        expect(ada[".view .title"].first).to_have_text("Axial10 / 20")

        # Level with the liver, on the patient's right of the finding.
        ada.press("p")
        ada.drag((-0.2, 0.135), (-0.3, 0.135))
        expect(volume(ada, "liver")).not_to_have_text("1.5 ml")
        painted = volume(ada, "liver").text_content()
        expect(ada["#adopt"]).to_be_disabled()
        ada.choose("#version", results.MEMBERS[1].name)
        ada.click("Adopt this version")
        expect(volume(ada, "liver")).to_have_text(re.compile(r"2\.3 ml"))
        ada.press("Control+z")
        expect(volume(ada, "liver")).to_have_text(painted)
        ada.press("Control+y")
        expect(volume(ada, "liver")).not_to_have_text(painted)
        ada.click("Undo")
        expect(volume(ada, "liver")).to_have_text(painted)

        # The comment holds the letters of every key.
        ada["#comment"].press_sequentially("kdnh ")
        ada.page.keyboard.insert_text(MARKUP)
        assert not decisions(tmp_path, "worst")
        ada.press("Enter")
        ada.press("Control+k")
        ada.sees("better")
        assert server.stop() == (0, "")

    (decision,) = decisions(tmp_path, "worst")
    assert (decision.verdict, decision.reviewer) == ("accepted", "Ada")
    added = np.argwhere(stored_labels(tmp_path, "worst") != results.labels())
    assert decision.changed_voxels == {"liver": len(added)}
    assert set(added[:, 0]) == {9}
    assert abs(added[:, 1].mean() - 9.5) < 1.5
    assert added[:, 2].min() >= results.MORE_LIVER[2].stop

    with Server(tmp_path) as server:
        ada = visit(server, "Ada")
        ada.sees("better")
        expect(ada["#progress-text"]).to_have_text("1 of 2 reviewed")
        ada.click("worst")
        ada.sees("worst")
        expect(volume(ada, "liver")).to_have_text(painted)
        ada.click("History", "tab")
        expect(ada["#history .entry"]).to_contain_text("Accepted with edits by Ada")
        expect(ada["#history q"]).to_have_text(f"kdnh {MARKUP}")

        # The stroke is in the picture: it goes when the mask is hidden.
        ada[".view input"].first.fill("9")
        ada.click("Overlays", "tab")
        ada.click("Off")
        with_mask = pixels(ada)
        ada.click("The mask", "checkbox")
        rows, columns = np.nonzero(np.abs(pixels(ada) - with_mask).max(axis=-1) > 40)
        height, width, _ = with_mask.shape
        assert ((columns < 0.3 * width) & (rows > 0.55 * height)).any()


def test_edits_are_never_lost_or_handed_to_another(folder, visit):
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.sees("first")
        paint_a_line(ada)
        ada.press("n")
        expect(ada["#question-title"]).to_have_text("Unsaved edits")
        ada.click("Stay here")
        ada.sees("first")

        bo = visit(server, "Bo")
        expect(bo["#question-text"]).to_contain_text("Ada has this review open")
        expect(bo["#case-name"]).to_be_empty()
        bo.click("Take over")
        bo.sees("first")
        expect(ada["#question-title"]).to_have_text("The review has moved")
        late = """async ([script, about]) => (await import(script)).request("decide",
            {verdict: "accepted", structure: null, comment: "", settle: false}, about)"""
        link = "/assets/link.js"
        on_show = bo.page.evaluate("async (script) => (await import(script)).shown()", link)
        assert "nothing was done" in ada.page.evaluate(late, [link, on_show])["error"]
        bo.click("Reject")
        bo.sees("second")
        assert "nothing was done" in bo.page.evaluate(late, [link, on_show])["error"]
        assert [(item.reviewer, item.edited) for item in decisions(folder, "first")] == [
            ("Bo", False)
        ]
        assert not decisions(folder, "second")

        paint_a_line(bo)
        assert list(folder.glob("claims/*"))
        assert server.stop() == (0, "")
        assert not list(folder.glob("claims/*"))
        expect(bo["#question-title"]).to_have_text("The review is not connected")

    with Server(folder) as server:
        bo = visit(server, "Bo")
        bo.click("Restore edits")
        bo.sees("second")
        expect(bo["#live"]).to_be_visible()
        bo.page.close()

        ada = visit(server, "Ada")
        ada.click("Restore edits")
        ada.sees("first")
        ada.click("Accept")
        ada.sees("second")
        expect(ada["#rows .row"].first).to_contain_text("Disputed")
        assert decisions(folder, "first")[-1].edited

        ada.press("Shift+N")
        ada.sees("first")
        expect(ada["#notices"]).to_contain_text("accepted by Ada and rejected by Bo")
        ada.click("History", "tab")
        ada["#history button"].last.click()
        expect(ada["#live"]).to_be_hidden()
        ada.choose("#scope", "Settle the dispute, overruling colleagues")
        ada.click("Reject")
        ada.sees("second")
        expect(ada["#rows .row"].first).to_contain_text("Rejected")
        assert server.stop(signal.SIGTERM) == (0, "")


def test_a_reload_keeps_the_session_and_the_history_opens_none(folder, visit, browser):
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.sees("first")
        used = ada.requests[0]
        assert ada.page.url == f"{server.origin}/"
        ada.page.reload()
        ada.sees("first")
        (secret,) = (
            text for text in ada.page.evaluate("Object.values(sessionStorage)") if text != "Ada"
        )
        assert not ada.page.context.cookies()
        assert secret not in str([ada.requests, ada.page.evaluate("Object.values(localStorage)")])

        later = Visitor(browser, used)
        expect(later["#question-title"]).to_have_text("This address does not open the review")
        expect(later["#case-name"]).to_be_empty()
        later.page.close()


def test_the_worklist_and_the_overlays(tmp_path, visit):
    odd = "{{ 6+7 }} & 'a'"
    for case in (odd, *(f"case {number:03}" for number in range(104))):
        results.write_result(tmp_path, case=case, findings=GUIDED)
    colleague = Claims(tmp_path, "Bo")
    colleague.case = "case 000"
    colleague.renew()
    with Server(tmp_path) as server:
        ada = visit(server, MARKUP)
        ada.sees("case 001")
        ada["#rows .row"].first.click()
        expect(ada["#question-text"]).to_have_text("Bo has case 000 open.")
        ada.click("Open anyway")
        ada.sees("case 000")
        expect(ada["#reviewer"]).to_have_text(MARKUP)
        expect(ada["#rows .row"]).to_have_count(100)
        ada.click("Next page")
        expect(ada["#rows .row"]).to_have_count(5)
        ada["#search"].fill("6+7")
        expect(ada["#rows .name"]).to_have_text([odd])
        ada.click(odd)
        ada.sees(odd)

        ada["#findings .row"].filter(has_text="liver").first.click()
        ada.click("Overlays", "tab")
        changes = (
            lambda: ada.choose("#heatmap-side", "Surplus in the mask"),
            lambda: ada.choose("#heatmap-side", "Missing from the mask"),
            lambda: ada["#opacity"].fill("0.3"),
            lambda: ada.choose("#heatmap-structure", "kidney"),
            lambda: ada.click(results.MEMBERS[1].name, "checkbox"),
            lambda: ada.choose("#window", "CT lung"),
            lambda: ada.drag((0, 0), (0, 0.1), button="right"),
            lambda: ada.drag((0, 0), (0.1, 0)),
            lambda: ada.page.mouse.wheel(0, 100),
            lambda: (ada.click("Contrast"), ada.drag((0, 0), (-0.2, 0))),
            lambda: ada.click("Fit"),
        )
        for change in changes:
            before = ada.picture()
            change()
            ada.page.wait_for_function(
                "before => document.querySelector('.view canvas').toDataURL() !== before",
                arg=before,
            )
            ada.settle()

        ada[".view input"].first.fill("9")
        expect(ada[".view .title"].first).to_have_text("Axial10 / 20")
        ada.click("Erase")
        ada.drag((0.15, 0.1), (0.3, 0.1))
        expect(volume(ada, "liver")).to_have_text("1.4 ml")
        ada.click("Discard edits")
        ada["#answers button"].first.click()
        expect(volume(ada, "liver")).to_have_text("1.5 ml")

        ada.click("Move")
        ada.click("Side by side")
        expect(ada[".view"]).to_have_count(2)
        ada[".view input"].first.fill("3")
        expect(ada[".view .title .muted"]).to_have_text(["4 / 20"] * 2)
        ada.click("Three planes")
        expect(ada[".view"]).to_have_count(3)

        ada.choose("#scope", "Only cyst")
        ada.click("Reject")
        expect(ada["#case-state"]).to_have_text("Partly reviewed")
        assert [(item.structure, item.verdict) for item in decisions(tmp_path, odd)] == [
            ("cyst", "rejected")
        ]
        expect(ada["#scope"]).not_to_have_value("structure:cyst")


def test_edits_come_back_after_a_kill_and_the_scans_can_move(tmp_path, visit):
    folder, moved = tmp_path / "results", tmp_path / "moved"
    stored = results.write_result(folder, case="first")
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.sees("first")
        paint_a_line(ada)
        painted = ada["#structures small"].all_text_contents()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not list(folder.glob("cases/first/drafts/[!.]*")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        server.stop(signal.SIGKILL)

    moved.mkdir()
    shutil.move(stored.folder / stored.result.scan.relative_paths[0], moved)
    with Server(folder, "--scans", moved) as server:
        ada = visit(server, "Ada")
        ada.click("Restore edits")
        expect(ada["#structures small"]).to_have_text(painted)
        ada.click("Accept")
        assert decisions(folder, "first")[0].edited
        assert not list(folder.glob("cases/first/drafts/*"))


def test_a_click_on_a_case_that_was_scored_again_shows_the_new_result(folder, visit):
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.sees("first")
        paint_a_line(ada)
        again = results.write_result(folder, case="first", drawn=results.with_less_liver(7))
        expect(ada["#notices"]).to_contain_text("scored again")
        expect(ada["#notices"]).not_to_contain_text("scene")
        ada.click("first")
        expect(ada["#hc"]).to_have_text(f"{again.result.hc:.2f}")
        expect(ada["#question-text"]).to_contain_text("with another mask")


def test_an_accepted_mask_stands_until_the_new_runs_is_taken(folder, visit):
    write_decision(Case.open(folder / "cases/first"), "accepted", reviewer="Ada")
    again = results.write_result(folder, case="first", drawn=results.with_less_liver(7))
    with Server(folder) as server:
        ada = visit(server, "Ada")
        ada.click("first")
        expect(ada["#notices"]).to_contain_text("second opinion")
        ada.click("History", role="tab")
        ada.click("Take the new run's mask")
        ada["#accept"].click()
        expect(ada["#notices"]).not_to_contain_text("second opinion")
        assert not decisions(folder, "first")[-1].departs_from(again.result)


def test_a_letter_decides_nothing_and_a_decision_is_taken_back(tmp_path, visit):
    for case in ("a", "b"):
        results.write_result(tmp_path, case=case)
    with Server(tmp_path) as server:
        ada = visit(server, "Ada")
        ada.sees("a")
        ada.press("k")
        ada.press("d")
        assert not decisions(tmp_path, "a")
        ada.choose("#scope", "Only kidney")
        expect(ada["#stores"]).to_contain_text("passes kidney; export waits for")
        ada["#reject"].click()
        expect(ada["#accept"]).to_be_enabled()
        ada.choose("#scope", "Decide on the whole case")
        expect(ada["#stores"]).to_contain_text("without the rejected kidney")
        paint_a_line(ada)
        ada["#comment"].fill("a line")
        ada["#accept"].click()
        ada.sees("b")
        ada["#comment"].fill("look again")
        ada.click("Take back")
        ada.sees("a")
        expect(ada["#comment"]).to_have_value("a line")
        assert len(decisions(tmp_path, "a")) == 1
        ada["#accept"].click()
        ada.sees("b")
        expect(ada["#comment"]).to_have_value("look again")
        assert decisions(tmp_path, "a")[-1].edited
