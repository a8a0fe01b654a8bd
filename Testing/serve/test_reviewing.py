"""A reviewer at a browser, against the real command, where torch can't be imported."""

import base64
import io
import re
import shutil
import signal
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from holistic_consistency.images.structure import Structure
from holistic_consistency.results.audit import read_corrections
from holistic_consistency.results.audit_file import read_audit
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.decisions import read_decided_mask, read_decisions, write_decision
from holistic_consistency.review.claims import Claims
from serve.visitor import DEADLINE_SECONDS, Server, Visitor
from support import results
from support.guided import FIXABLE, GUIDED, with_a_stray_piece

MARKUP = "<img src=x onerror=alert(1)> {{ 6*7 }}"


def write_cases(folder, *cases):
    """They have one score, so they are listed by name."""
    return [results.write_result(folder, case=case, findings=GUIDED) for case in cases]


def decisions(folder, case):
    return read_decisions(case_folder(folder, case))


def stored_labels(folder, case):
    stored = Case.open(case_folder(folder, case))
    return read_decided_mask(stored, decisions(folder, case)[-1])[0].to_labels()


def pixels(visitor, view=0):
    encoded = base64.b64decode(visitor.picture(view).split(",")[1])
    return np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB")).astype(int)


def volume(visitor):
    """That of the current structure."""
    return visitor["#structures small"].first


def paint_a_line(visitor):
    visitor.click("Fit")
    visitor.click("Paint")
    visitor.drag((-0.3, -0.3), (-0.1, -0.3))
    expect(visitor["#meaning"]).to_contain_text("before edits")


@pytest.mark.firefox_too
def test_an_edit_and_its_decision_are_stored_and_shown_again(server, visit):
    folder = server.folder
    results.write_result(folder, case="better", structures=results.STRUCTURES[:3])
    write_cases(folder, "worst")
    ada = visit(server, "Ada")
    ada.sees("worst")
    expect(ada["#rows .name"]).to_have_text(["worst", "better"])
    expect(ada["#finding-title"]).to_have_text("Finding 1 of 3")
    ada.press("h")
    expect(ada["#finding-title"]).to_have_text("Finding 2 of 3")
    ada.click("more liver")
    expect(volume(ada)).to_have_text("1.5 ml")
    ada.click("Fit")
    ada[".view input"].first.fill("9")
    expect(ada[".view .title"].first).to_have_text("Axial10 / 20")

    # Level with the liver, on the patient's right of the finding.
    ada.press("p")
    ada.drag((-0.2, 0.135), (-0.3, 0.135))
    expect(volume(ada)).not_to_have_text("1.5 ml")
    painted = volume(ada).text_content()
    ada.click("Models' versions")
    ada.choose("#version", results.MEMBERS[1].name)
    expect(ada["#key"]).to_contain_text(f"{results.MEMBERS[1].name}'s version")
    ada.click("Adopt this version")
    expect(volume(ada)).to_have_text("2.3 ml")
    ada.press("Control+z")
    expect(volume(ada)).to_have_text(painted)
    # The stroke lies beyond the finding's place. This member's whole liver is the scored one.
    ada.click("Models' versions")
    ada.click("All of liver", "checkbox")
    ada.click("Adopt this version")
    expect(volume(ada)).to_have_text("1.5 ml")
    ada.press("Control+z")
    expect(volume(ada)).to_have_text(painted)

    # The comment holds the letters of every key.
    ada.press("c")
    ada.page.keyboard.type("kdnhjxl/? ")
    ada.page.keyboard.insert_text(MARKUP)
    assert not decisions(folder, "worst")
    ada.press("Control+k")
    ada.sees("better")

    (decision,) = decisions(folder, "worst")
    assert (decision.verdict, decision.reviewer) == ("accepted", "Ada")
    added = np.argwhere(stored_labels(folder, "worst") != results.labels())
    assert decision.changed_voxels == {"liver": len(added)}
    assert set(added[:, 0]) == {9}
    assert abs(added[:, 1].mean() - 9.5) < 1.5
    assert added[:, 2].min() >= results.MORE_LIVER[2].stop

    ada.page.reload()
    ada.sees("better")
    expect(ada["#progress-text"]).to_have_text("1 of 2 reviewed")
    ada.click("worst")
    ada.sees("worst")
    ada.click("more liver")
    expect(volume(ada)).to_have_text(painted)
    ada.click("History", "tab")
    expect(ada["#history .entry"]).to_contain_text("Accepted with edits by Ada")
    expect(ada["#history q"]).to_have_text(f"kdnhjxl/? {MARKUP}")

    # The stroke is in the picture: it goes when the mask is hidden.
    ada[".view input"].first.fill("9")
    ada.click("Fit")
    ada.click("Overlays", "tab")
    with_mask = pixels(ada)
    ada.click("The mask", "checkbox")
    rows, columns = np.nonzero(np.abs(pixels(ada) - with_mask).max(axis=-1) > 40)
    height, width, _ = with_mask.shape
    assert ((columns < width / 2 - 0.2 * height) & (rows > 0.55 * height)).any()


@pytest.mark.firefox_too
def test_a_case_is_reviewed_by_keys_alone(server, visit):
    write_cases(server.folder, "first", "second", "third")
    ada = visit(server, "Ada")
    ada.sees("first")
    current = ada["#structures [aria-current=true] .name"]

    ada.press("?")
    for title in ("Accept", "Previous structure", "Find a structure", "Paint"):
        expect(ada["#keys"]).to_contain_text(title)
    ada.press("Escape")
    expect(ada["#keys"]).to_be_hidden()

    # Tab reaches every control in the page's order, and shows where it is. A list is one stop.
    # The last to come waits for the members, which are read after the case shows.
    expect(ada["#versions"]).to_be_visible()
    ada["#toggle-worklist"].focus()
    stops = ada.page.evaluate(
        """[...document.querySelectorAll("button, input, select, [tabindex]")]
            .filter((one) => one.checkVisibility())
            .filter((one) => one.matches(":not(:disabled, [tabindex='-1'])"))
            .map((one) => one.id)"""
    )
    assert {"case:first", "finding:1", "dismiss", "structure:cyst", "outlines"} < set(stops)
    assert not {"case:second", "structure:liver"} & set(stops)
    shows = """() => { const one = document.activeElement;
        const isMarked = getComputedStyle(one).outlineStyle !== "none" || one.matches(".by-keys");
        return [one.id, isMarked]; }"""
    for stop in stops[1:]:
        ada.page.keyboard.press("Tab")
        assert ada.page.evaluate(shows) == [stop, True]
    assert not re.search(
        r"- (button|checkbox|combobox|textbox|searchbox|slider|tab)( \[|:|$)",
        ada["body"].aria_snapshot(),
        re.MULTILINE,
    ), "A control has no name."

    ada.press("j")
    expect(current).to_have_text("liver")
    expect(ada["#finding-title"]).to_have_text("Finding 3 of 3")
    ada.press("Shift+J")
    expect(current).to_have_text("cyst")
    ada.press("/")
    ada.page.keyboard.type("kid")
    ada.press("Enter")
    expect(ada["#structures .name"]).to_have_text(["kidney"])
    expect(ada["#only-text"]).to_have_text("Decide only on kidney")
    expect(ada["#key"]).to_contain_text("kidney in the mask")
    ada["#tab-structures"].focus()
    ada.press("ArrowLeft")
    expect(ada["#history"]).to_be_visible()
    ada.press("ArrowRight")

    for letter in "kd":
        ada.press(letter)
    ada.press("Control+d")
    ada.sees("second")
    assert [item.verdict for item in decisions(server.folder, "first")] == ["rejected"]
    expect(ada["#structure-search"]).to_have_value("")
    ada['[id="case:second"]'].focus()
    ada.press("ArrowDown")
    ada.press("Enter")
    ada.sees("third")
    expect(ada['[id="case:third"]']).to_be_focused()

    narrow = ada["#views"].bounding_box()["width"]
    ada.press("l")
    assert ada["#views"].bounding_box()["width"] > narrow + 200


@pytest.mark.firefox_too
def test_a_click_on_a_row_counts_though_its_list_is_rebuilt_before_it_ends(server, visit):
    results.write_result(server.folder, drawn=with_a_stray_piece(), findings=FIXABLE)
    ada = visit(server, "Ada")
    expect(ada["#versions"]).to_be_visible()

    def click_across(selector, *keys):
        ada[selector].hover()
        ada.page.mouse.down()
        for key in keys:
            ada.press(key)
        ada[selector].hover()
        ada.page.mouse.up()
        ada.settle()

    # "Fix…" has become "Apply", which nobody pressed.
    click_across("#fix", "x")
    expect(ada["#fix-preview"]).to_be_visible()
    ada.click("Cancel")
    click_across("#dismiss", "h")
    expect(ada["#findings .dismissed"]).to_have_count(0)
    click_across('[id="finding:1"]', "h")
    expect(ada["#finding-title"]).to_have_text("Finding 1 of 3")


def test_edits_are_never_lost_or_handed_to_another(server, visit):
    folder = server.folder
    write_cases(folder, "first", "second", "third")
    with Server(folder) as earlier:
        ada = visit(earlier, "Ada")
        ada.sees("first")
        paint_a_line(ada)
        ada.press("n")
        expect(ada["#question-title"]).to_have_text("Unsaved edits")
        ada.click("Stay here")
        ada.sees("first")

        bo = visit(earlier, "Bo")
        expect(bo["#question-text"]).to_contain_text("Ada has this review open")
        expect(bo["#case-name"]).to_be_empty()
        bo.click("Take over")
        bo.sees("first")
        expect(ada["#question-title"]).to_have_text("The review has moved")
        late = """async ([script, about]) => (await import(script)).request("decide",
            {verdict: "accepted", structure: null, comment: "", settle: false}, about)"""
        link = f"{earlier.origin}/assets/link.js"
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
        assert earlier.stop() == (0, "")
        assert not list(folder.glob("claims/*"))
        expect(bo["#question-title"]).to_have_text("The review is not connected")

    bo = visit(server, "Bo")
    bo.click("Restore edits")
    bo.sees("second")
    expect(bo["#meaning"]).to_contain_text("before edits")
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
    expect(ada["#meaning"]).not_to_contain_text("before edits")
    ada.click("Settle the dispute", "checkbox")
    ada.click("Reject")
    ada.sees("second")
    expect(ada["#rows .row"].first).to_contain_text("Rejected")


def test_a_reload_keeps_the_session_and_the_history_opens_none(server, visit, browser):
    write_cases(server.folder, "first")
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


def test_the_worklist_and_the_overlays(server, visit):
    odd = "{{ 6+7 }} & 'a'"
    write_cases(server.folder, odd, *(f"case {number:03}" for number in range(101)))
    colleague = Claims(server.folder, "Bo")
    colleague.case = "case 000"
    colleague.renew()
    ada = visit(server, MARKUP)
    ada.sees("case 001")
    ada["#rows .row"].first.click()
    expect(ada["#question-text"]).to_have_text("Bo has case 000 open.")
    ada.click("Open anyway")
    ada.sees("case 000")
    expect(ada["#notices"]).to_contain_text("Bo has this case open too")
    colleague.close()
    expect(ada["#notices"]).to_be_empty()
    expect(ada["#reviewer"]).to_have_text(MARKUP)
    expect(ada["#rows .row"]).to_have_count(100)
    ada.click("Next page")
    expect(ada["#rows .row"]).to_have_count(2)
    ada["#search"].fill("6+7")
    ada.press("Enter")
    ada.sees(odd)
    expect(ada["#rows .name"]).to_have_text([odd])

    ada.click("more liver")
    expect(ada["#legend"]).to_contain_text("Doubt: liver. How unsure the models are")
    changes = (
        lambda: ada.click("Only this"),
        lambda: (ada.click("All"), ada.click("Overlays", "tab"), ada.click("Votes")),
        lambda: ada.choose("#heatmap-side", "Surplus in the mask"),
        lambda: ada.choose("#heatmap-side", "Missing from the mask"),
        lambda: (ada["#opacity"].fill("0.3"), ada.settle()),
        lambda: ada.click(results.MEMBERS[1].name, "checkbox"),
        lambda: ada.click("Models' outlines"),
        lambda: ada.click("Models' outlines"),
    )
    ada.click("Fit")
    place = ada["#views"].bounding_box()
    for change in changes:
        before = ada.picture()
        change()
        assert ada.picture() != before
    expect(ada["#key li"].filter(has_text="draws it")).to_have_count(len(results.MEMBERS))
    ada.click("Only for the current structure", "checkbox")
    expect(ada["#legend-title"]).to_have_text("Votes: missing.")
    assert ada["#views"].bounding_box() == place
    ada.click("Only for the current structure", "checkbox")
    ada.click("Doubt")

    ada.click("Structures", "tab")
    paint_a_line(ada)
    expect(volume(ada)).not_to_have_text("1.5 ml")
    ada.click("Discard edits")
    ada["#answers button"].first.click()
    expect(ada["#meaning"]).not_to_contain_text("before edits")

    # The search would hide every case that waits. Its field follows, though it has the focus.
    ada["#search"].focus()
    ada.press("Control+k")
    expect(ada["#case-name"]).to_contain_text("case 0")
    expect(ada["#search"]).to_have_value("")


def test_edits_come_back_after_a_kill_and_the_scans_can_move(server, visit):
    folder = server.folder
    (stored,) = write_cases(folder, "first")
    with Server(folder) as earlier:
        ada = visit(earlier, "Ada")
        ada.sees("first")
        paint_a_line(ada)
        painted = volume(ada).text_content()
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not list(folder.glob("cases/first/drafts/[!.]*")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        earlier.stop(signal.SIGKILL)
    left_behind = list(folder.glob("claims/*"))

    lost = shutil.move(stored.folder / stored.result.scan.relative_paths[0], folder.parent / "lost")
    ada = visit(server, "Ada")
    expect(ada["#no-case-title"]).to_have_text("The case did not open")
    shutil.move(lost, folder.parent / "moved" / stored.result.scan.relative_paths[0])
    ada.click("Try again")
    ada.click("Restore edits")
    expect(ada["#no-case"]).to_be_hidden()
    expect(volume(ada)).to_have_text(painted)
    ada.click("Accept")
    assert decisions(folder, "first")[0].edited
    assert not list(folder.glob("cases/first/drafts/*"))
    for claim in left_behind:
        claim.unlink(missing_ok=True)


def test_a_case_that_is_scored_again(server, visit):
    folder = server.folder
    _, second = write_cases(folder, "first", "second")
    write_decision(second, "accepted", reviewer="Ada")
    newer = results.write_result(folder, case="second", drawn=results.with_less_liver(7))
    ada = visit(server, "Ada")
    ada.sees("first")
    paint_a_line(ada)
    place = ada["#views"].bounding_box()
    again = results.write_result(folder, case="first", drawn=results.with_less_liver(7))
    expect(ada["#notices"]).to_contain_text("scored again")
    expect(ada["#notices"]).not_to_contain_text("scene")
    assert ada["#views"].bounding_box() == place
    ada['[id="case:first"]'].click()
    expect(ada["#hc"]).to_have_text(f"HC {again.result.hc:.2f}:")
    expect(ada["#question-text"]).to_contain_text("with another mask")
    ada.click("Later")
    expect(ada["#notices"]).to_be_empty()

    # An accepted mask stands until the new run's is taken.
    ada['[id="case:second"]'].click()
    expect(ada["#notices"]).to_contain_text("second opinion")
    ada.click("History", role="tab")
    ada.click("Take the new run's mask")
    ada["#accept"].click()
    expect(ada["#notices"]).not_to_contain_text("second opinion")
    assert not decisions(folder, "second")[-1].departs_from(newer.result)


def test_a_structure_is_decided_a_decision_taken_back_and_the_list_ends(server, visit):
    folder = server.folder
    for case in ("a", "b"):
        results.write_result(folder, case=case)
    ada = visit(server, "Ada")
    ada.sees("a")
    place = ada["#views"].bounding_box()
    ada['[id="structure:kidney"]'].click()
    ada.click("Decide only on kidney", "checkbox")
    expect(ada["#stores"]).to_contain_text("passes kidney; export waits for")
    ada["#reject"].click()
    expect(ada["#accept"]).to_be_enabled()
    assert [(one.structure, one.verdict) for one in decisions(folder, "a")] == [
        ("kidney", "rejected")
    ]
    expect(ada['[id="structure:kidney"]']).to_contain_text("rejected")
    expect(ada["#only-text"]).not_to_contain_text("kidney")
    ada["#only"].uncheck()
    expect(ada["#stores"]).to_contain_text("without the rejected kidney")
    paint_a_line(ada)
    ada["#comment"].fill("a line")
    ada["#accept"].click()
    ada.sees("b")
    ada["#comment"].fill("look again")
    ada.click("Take back")
    ada.sees("a")
    expect(ada["#toast"]).to_be_hidden()
    expect(ada["#comment"]).to_have_value("a line")
    assert len(decisions(folder, "a")) == 1
    ada["#accept"].click()
    ada.sees("b")
    expect(ada["#comment"]).to_have_value("look again")
    assert decisions(folder, "a")[-1].edited

    ada.click("Next case")
    expect(ada["#ending-title"]).to_have_text("This is the last case that is waiting.")
    ada["#accept"].click()
    expect(ada["#ending-title"]).to_have_text("The list is done.")
    expect(ada["#ending-text"]).to_contain_text("2 of 2 reviewed")
    expect(ada["#notices"]).to_be_empty()
    assert ada["#views"].bounding_box() == place
    ada.click("Take back")
    expect(ada["#ending-title"]).not_to_have_text("The list is done.")


def test_findings_are_fixed_and_dismissed_with_no_model(server, visit):
    leak = "3 ml of it is as dense as fat (-90 HU)."
    findings = [
        *FIXABLE,
        results.finding("kidney", 0.2, kind="intensity", box=results.KIDNEY, text=leak),
        results.finding(None, 0.1, box=None, text=MARKUP),
    ]
    case = results.write_mask_only(server.folder, drawn=with_a_stray_piece(), findings=findings)
    results.write_mask_only(server.folder, case="clean", findings=[])
    ada = visit(server, "Ada")
    ada.sees("phantom")
    rows = ada["#findings .row"]
    expect(ada["#verdict"]).to_have_text("Likely wrong: 2 serious findings")
    expect(ada["#hc"]).to_have_text("No HC:")
    expect(ada["#rows .finding"]).to_contain_text(["Serious liver: stray. (4 more)", "No findings"])
    expect(rows.last).to_contain_text(MARKUP)
    for needless in ("#legend", "#outlines", "#versions", "#audit"):
        expect(ada[needless]).to_be_hidden()

    before = ada.picture()
    ada.click("Fix…")
    expect(ada["#fix-preview"]).to_contain_text("Removes")
    expect(ada["#key"]).to_contain_text("What the fix removes")
    assert ada.picture() != before
    # A refusal ends with the next action.
    ada.click("Accept")
    expect(ada["#toast"]).to_contain_text("only a preview")
    ada.click("Apply")
    assert "only a preview" not in ada["#toast"].text_content()
    expect(ada["#verdict"]).to_have_text("Likely wrong: 1 serious finding left")
    expect(ada['[id="structure:liver"]']).not_to_contain_text("finding")
    ada.press("Control+z")
    expect(rows.first).not_to_contain_text("edited")
    ada.press("x")
    ada.press("x")
    expect(rows.first).to_contain_text("edited")

    ada.press("h")
    expect(ada["#structures [aria-current=true]"]).to_contain_text("kidney")
    ada.click("Fix…")
    expect(ada["#key"]).to_contain_text("Becomes liver")
    ada.click("Cancel")
    ada.click("Dismiss")
    expect(rows.nth(1)).to_contain_text("dismissed")
    ada.click("Bring back")
    expect(rows.nth(1)).not_to_contain_text("dismissed")
    ada.click("as dense as fat")
    ada.click("Erase that tissue")
    expect(ada["#highest-intensity"]).to_have_value("-30")
    expect(ada["#sphere"]).to_be_checked()
    ada.click("Accept")
    ada.sees("clean")
    ada.click("Paint")
    expect(ada["#within"]).not_to_be_checked()
    expect(ada["#findings"]).to_contain_text("no proof")
    assert read_decisions(case.folder)[0].changed_voxels == {"liver": 27}


def test_a_hundred_structures_and_their_findings_fit_the_window(server, visit):
    ribs = [Structure.of_label(f"rib_{number}", number + 10) for number in range(113)]
    findings = [results.finding(f"rib_{n // 2}", 0.9 - n / 100, box=None) for n in range(60)]
    structures = (*results.STRUCTURES, *ribs)
    results.write_mask_only(server.folder, structures=structures, findings=findings)
    ada = visit(server, "Ada")
    ada.sees("phantom")
    expect(ada["#structures .row"]).to_have_count(117)
    expect(ada["#structures .row"].first).to_contain_text("serious finding")
    expect(ada["#findings .row"].filter(has_text="current structure")).to_have_count(1)
    for key, name in (("Shift+J", "rib_112"), ("Shift+H", "rib_29")):
        ada.press(key)
        current = ada["#structures [aria-current=true]"]
        expect(current).to_contain_text(name)
        expect(current).to_be_in_viewport(ratio=0.9)
    for part in ("#verdict", "#findings [aria-current=true]", "#dismiss", "#accept", "#key"):
        expect(ada[part]).to_be_in_viewport(ratio=0.9)


def test_from_an_estimate_through_an_audit(server, visit):
    folder = results.write_estimated_cohort(server.folder)
    ada = visit(server, "Ada")
    ada.sees("wrong")
    expect(ada["#listed"]).to_have_text("3 cases, most doubtful first, by findings and scores")
    expect(ada["#rows .figure"]).to_contain_text(
        ["Likely wrong: estimated Dice 0.50", "Check", "Likely fine"]
    )
    expect(ada["#list-figures"]).to_contain_text("overlap with the true mask")
    expect(ada["#verdict"]).to_have_text("Likely wrong: its estimated Dice is low")
    expect(ada["#structures .row"].first).to_contain_text("Estimated Dice 0.30 (0.24 to 0.35)")
    expect(ada["#notices"]).to_contain_text("smaller than any")
    ada.click("Hide")
    expect(ada["#notices"]).to_be_empty()
    ada.click("Scores", "tab")
    expect(ada["#headline"]).to_have_text("Estimated Dice 0.50 (0.44 to 0.55)")
    expect(ada["#reason"]).to_have_text("The <b>reason</b> for wrong.")
    expect(ada["#declaration"]).to_be_hidden()
    paint_a_line(ada)
    expect(ada["#headline"]).to_contain_text("Before edits: estimated Dice 0.50")
    expect(ada["#live"]).to_contain_text("as scored")
    ada.click("Reject")
    ada.sees("unsure")
    [decision] = decisions(folder, "wrong")
    assert (decision.estimate.dice, decision.estimate.suggestion) == (0.5, "likely wrong")

    ada.click("Draw an audit sample")
    ada.type_number("#audit-size", 2)
    ada.click("Draw the sample")
    expect(ada["#listed"]).to_have_text("2 cases, in the order drawn")
    expect(ada["#rows .figure"]).to_have_count(0)
    ada["#rows .row"].first.click()
    for done, case in enumerate(read_audit(folder).cases):
        ada.sees(case)
        expect(ada["#audit"]).to_have_text(f"Audit: {done} of 2 corrected in full")
        expect(ada["#notices"]).to_contain_text("correct it in full")
        assert "Estimated Dice" not in ada["aside"].inner_html()
        expect(ada["#answer"]).not_to_contain_text("Dice")
        expect(ada["#in-full"]).not_to_be_checked()
        ada["#in-full"].check()
        ada.press("Control+k")
    expect(ada["#notices"]).to_contain_text("--audit --out")
    assert all(correction.decision for correction in read_corrections(folder))
    ada.click("Take back")
    expect(ada["#notices"]).not_to_contain_text("--audit --out")
