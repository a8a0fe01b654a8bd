"""What the page shows, as JSON. The words are the facades' own."""

from dataclasses import asdict
from typing import Any

from holistic_consistency.results import wording
from holistic_consistency.results.decisions import (
    Decision,
    describe_decision,
    describe_what_was_shown,
)
from holistic_consistency.results.estimates.text import weakest_first
from holistic_consistency.results.outcome import describe_outcome
from holistic_consistency.results.overlays import HEATMAP_TITLES
from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import format_score
from holistic_consistency.review import guidance
from holistic_consistency.review.audit_progress import DRAW_QUESTION
from holistic_consistency.review.keys import KEYS
from holistic_consistency.review.query import ORDER_TITLES, STATUS_TITLES, Query
from holistic_consistency.serve.browser.desk import PAGE_ROWS, Desk

# A whole-body scan can have thousands. The list moves on as the reviewer does.
_HOT_SPOT_ROWS = 50
_WORDS = {
    "keys": {name: asdict(key) | {"sequence": key.sequence} for name, key in KEYS.items()},
    "orders": list(ORDER_TITLES.items()),
    "statuses": list(STATUS_TITLES.items()),
    "heatmaps": list(HEATMAP_TITLES.items()),
    "sides": list(guidance.SIDE_TITLES.items()),
    "windows": [preset.name for preset in guidance.WINDOW_PRESETS],
    "agreement": guidance.AGREEMENT_TITLE,
    "combined": wording.COMBINED_EXPLAINED,
    "declaration": wording.DECLARATION,
    "draw_question": DRAW_QUESTION,
}


def describe(desk: Desk) -> dict[str, Any]:
    review, result = desk.review, desk.bench.result
    # The workbench would say it again, and advise saving a scene, which a browser can't.
    on_result = None if review.rescored else desk.bench.notice
    notices = [review.notice, on_result, desk.guide.notice, *review.cautions]
    if result:
        disputes = review.outcome.disputes if review.outcome else ()
        notices += [*disputes, *result.warnings]
        notices += review.appraisal.cautions
    return {
        "words": _WORDS,
        "showing": desk.showing,
        "reviewer": review.reviewer,
        "problem": desk.problem,
        "notices": list(filter(None, notices)),
        "orientation": wording.orientation_caution(result) if result else "",
        "worklist": _worklist(desk),
        "layout": desk.layout.describe(is_picture=bool(result and not result.scan.has_spacing)),
        "case": _case(desk, result) if result else None,
    }


def _worklist(desk: Desk) -> dict[str, Any]:
    review = desk.review
    rows, tally, audit = review.rows, review.progress, review.audit
    page = min(desk.page, max(len(rows) - 1, 0) // PAGE_ROWS)
    start = page * PAGE_ROWS
    return {
        "rows": [_row(row, review.query) for row in rows[start : start + PAGE_ROWS]],
        "page": page,
        "start": start,
        "listed": len(rows),
        "order": review.order_text,
        "figure": "Est. Dice" if review.has_estimates else "Combined",
        "audit": audit
        and {
            name: getattr(audit, name)
            for name in ("size", "largest", "next_size", "text", "next_step")
        },
        "query": asdict(review.query),
        "structures": review.structures,
        "progress": {"text": tally.text, "fraction": tally.fraction},
    }


def _row(row: Row, query: Query) -> dict[str, Any]:
    structure = query.structure or row.weakest_structure
    asked_for = query.structure or query.order == "structure"
    detail = [row.status_text] * (row.status_text != "Unreviewed")
    if structure and (asked_for or not detail):
        detail.insert(0, f"{row.structure_figure(query.structure)} {structure}")
    return {
        "case": row.case,
        "hc": format_score(row.hc),
        "figure": row.figure,
        "suggestion": row.shown_suggestion,
        "detail": ", ".join(detail),
        "status": row.outcome.status if row.can_open else row.status,
        "details": row.details,
    }


def _case(desk: Desk, result: CaseResult) -> dict[str, Any]:
    bench, review, guide = desk.bench, desk.review, desk.guide
    agreement, outcome, legend = guide.agreement, review.outcome, guide.legend
    earlier = {decision.id for decision in outcome.earlier} if outcome else set()
    edited = agreement if agreement and agreement.edited else None
    spots, current = guide.hot_spots, guide.hot_spot
    place = next(
        (n for n, spot in enumerate(spots) if current and spot.number == current.number), 0
    )
    lowest = wording.lowest_hc(result)
    first = place - place % _HOT_SPOT_ROWS
    return {
        "name": review.case,
        "status": review.row.status_text if review.row else "",
        "hc": format_score(result.hc),
        "sentence": edited.sentence if edited else wording.explain_score(result),
        "weakest": lowest and f"Lowest HC: {lowest.name}, {format_score(lowest.hc)}",
        "appraisal": asdict(review.appraisal),
        "is_audit_case": review.is_audit_case,
        "agreement": format_score(edited.value) if edited else None,
        "structures": _structures(desk, result),
        "undecided": review.undecided_structures,
        "stores": [
            [name, review.what_accept_stores(name)]
            for name in (None, *(structure.name for structure in result.structures))
        ],
        "comment": review.comment,
        "can_take_back": review.can_take_back,
        "voxel_mm": min(bench.volume_node.GetSpacing()) if bench.volume_node else 1,
        "is_picture": not result.scan.has_spacing,
        "hot_spots": [asdict(spot) for spot in spots[first : first + _HOT_SPOT_ROWS]],
        "later_hot_spots": len(spots[first + _HOT_SPOT_ROWS :]),
        "hot_spot": current and current.number,
        "hot_spot_line": guide.hot_spot_line,
        "loading": guide.loading,
        "versions": [asdict(version) for version in guide.versions],
        "version": guide.version and guide.version.id,
        "mask": bench.mask_visible,
        "members": [asdict(member) for member in bench.members],
        "heatmap": asdict(bench.heatmap) | asdict(guide.heatmap_filter),
        "legend": asdict(legend) if legend else None,
        "channels": guide.channels,
        "channel": guide.channel,
        "window": guide.window,
        "can_undo": desk.brush.can_undo,
        "can_redo": desk.brush.can_redo,
        "editing": bench.edit_node is not None,
        "autosaved": review.autosaved,
        "draft": review.draft and review.draft.text,
        "rescored": review.rescored,
        "has_newer_mask": bool(bench.state and bench.state.is_from_earlier_run),
        "outcome": describe_outcome(outcome) if outcome else "",
        "disputed": bool(outcome and outcome.disputes),
        "history": [_decision(item, item.id in earlier) for item in review.history],
    }


def _structures(desk: Desk, result: CaseResult) -> list[dict[str, Any]]:
    """Weakest first, then those that are absent."""
    agreement, verdicts = desk.guide.agreement, desk.review.structure_verdicts
    live = {item.name: item for item in agreement.structures} if agreement else {}
    said, rows = desk.review.appraisal, []
    for structure in weakest_first(result, said, agreement):
        now = live.get(structure.name) if agreement and agreement.edited else None
        shown = now or structure
        rows.append(
            {
                "name": structure.name,
                "color": structure.color,
                "hc": "absent" if structure.hc is None else format_score(structure.hc),
                "agreement": format_score(now.agreement)
                if now and now.agreement is not None
                else None,
                "volume": wording.format_size(shown.voxels, shown.volume_ml),
                "figure": f"{said.column} {said.structures[structure.name]}"
                if structure.name in said.structures
                else None,
                "verdict": verdicts.get(structure.name),
            }
        )
    return rows


def _decision(decision: Decision, earlier: bool) -> dict[str, Any]:
    changed = decision.changed_voxels.items()
    return {
        "id": decision.id,
        "text": describe_decision(decision),
        "created": decision.created,
        "seconds": round(decision.seconds),
        "shown": describe_what_was_shown(decision),
        "comment": decision.comment,
        "changes": [
            f"{name}: {wording.counted(count, 'voxel')} changed" for name, count in changed
        ],
        "earlier": earlier,
    }
