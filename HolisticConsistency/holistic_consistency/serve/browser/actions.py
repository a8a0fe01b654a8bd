"""All that the page can ask for. Each action passes its values on to a facade or a view."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.decisions import Verdict
from holistic_consistency.serve.browser.desk import Desk
from holistic_consistency.serve.browser.view import View

_LARGEST_BRUSH_MM = 200
# These don't touch the open case, so they hold whichever case is on show.
_ON_ANY_CASE = ("query", "page", "resize", "draw_audit")
_JUMPS = ("hot_spot", "next_hot_spot", "previous_hot_spot", "jump_to", "decide")


class StaleActionError(InputError):
    """The page asked about a case that has since been left."""


def perform(desk: Desk, name: str, showing: object, values: dict[str, Any]) -> str | None:
    """Returns a sentence for the user, if the action has one."""
    if name not in _ACTIONS:
        raise InputError(f"The review has no action {name!r}. Load the page again.")
    if name not in _ON_ANY_CASE and showing != desk.showing:
        raise StaleActionError("Another case was opened first, so nothing was done.")
    answer = _ACTIONS[name](desk, **values)
    if name in _JUMPS:
        desk.layout.jumped()
    return answer if isinstance(answer, str) else None


def _open_case(desk: Desk, case: str, **answers: Any) -> None:
    if all(row.case != case for row in desk.review.rows):
        raise InputError(f"{case} is not in the worklist. Choose a case from it.")
    if case != desk.review.case:
        desk.review.open_case(case, **answers)
    elif desk.review.rescored:
        desk.review.reopen()


def _decide(
    desk: Desk,
    verdict: Verdict,
    structure: str | None,
    comment: str,
    settle: bool,
    corrected_in_full: bool = False,
) -> str:
    decision = desk.review.decide(
        verdict,
        structure=structure,
        comment=str(comment),
        settle=settle,
        corrected_in_full=corrected_in_full is True,
    )
    what = f"{structure} in {decision.case}" if structure else decision.case
    return f"{verdict.capitalize()}{' with edits' * decision.edited}: {what}"


def _show_decision(desk: Desk, decision: str, unsaved: str = "ask") -> None:
    chosen = next(item for item in desk.review.history if item.id == decision)
    if unsaved == "discard":
        desk.bench.discard_edits()
    desk.review.show_decision(chosen)


def _take_new_mask(desk: Desk, unsaved: str = "ask") -> None:
    if unsaved == "discard":
        desk.bench.discard_edits()
    desk.bench.take_scored_mask()


def _restore_draft(desk: Desk, unsaved: str = "ask") -> None:
    if unsaved == "discard":
        desk.bench.discard_edits()
    desk.review.restore_draft()


def _query(desk: Desk, **changes: Any) -> None:
    desk.review.set_query(replace(desk.review.query, **changes))
    desk.page = 0


def _draw_audit(desk: Desk, size: int) -> None:
    desk.review.draw_audit(int(size))
    desk.page = 0


def _page(desk: Desk, page: int) -> None:
    desk.page = max(0, int(page))


def _adopt(desk: Desk, version: str | None) -> str | None:
    return None if desk.guide.adopt(version) else "The mask already has this version here."


def _stroke(
    desk: Desk, structure: str, points: Any, normal: Any, diameter: float, erase: bool
) -> None:
    points, normal = np.array(points, float).reshape(-1, 3), np.array(normal, float).reshape(3)
    sound = points.size and np.isfinite([*points, normal]).all() and normal.any()
    if not (sound and 0 < diameter <= _LARGEST_BRUSH_MM):
        raise InputError("That stroke could not be read. Draw it again.")
    desk.brush.stroke(structure, points, normal / np.linalg.norm(normal), diameter, erase)


def _layout(desk: Desk, name: str) -> None:
    if (name == "models") != bool(desk.guide.side_by_side):
        desk.guide.set_side_by_side(name == "models")
    desk.layout.single = name == "one"


def _contrast(desk: Desk, wider: float, darker: float) -> None:
    if volume := desk.guide.shown_volume:
        display = volume.GetDisplayNode()
        window, level = display.GetWindow(), display.GetLevel()
        display.AutoWindowLevelOff()
        display.SetWindowLevel(window * math.exp(wider), level + window * darker)
        desk.touch()


def _in_view(move: Callable[..., object]) -> Callable[..., None]:
    def action(desk: Desk, tag: str, **values: Any) -> None:
        # The layout may have changed while this was on its way.
        if view := desk.layout.views.get(tag):
            move(view, **values)
            if move is not View.resize:
                desk.layout.moved(view)

    return action


def _point_at(desk: Desk, tag: str, point: list[float]) -> None:
    if view := desk.layout.views.get(tag):
        desk.layout.point_at(point, but=view)


_ACTIONS: dict[str, Callable[..., object]] = {
    "query": _query,
    "page": _page,
    "draw_audit": _draw_audit,
    "open_case": _open_case,
    "next_case": lambda desk, **answers: desk.review.next_case(**answers),
    "previous_case": lambda desk, **answers: desk.review.previous_case(**answers),
    "reopen": lambda desk: desk.review.reopen(),
    "decide": _decide,
    "take_back_case": lambda desk, **answers: desk.review.take_back(**answers),
    "comment": lambda desk, text: desk.review.set_comment(str(text)),
    "show_decision": _show_decision,
    "take_new_mask": _take_new_mask,
    "restore_draft": _restore_draft,
    "discard_draft": lambda desk: desk.review.discard_draft(),
    "discard_edits": lambda desk: desk.bench.discard_edits(),
    "jump_to": lambda desk, structure: desk.bench.jump_to(structure),
    "mask": lambda desk, visible: desk.bench.set_mask_visible(visible),
    "member": lambda desk, member, visible: desk.bench.set_member_visible(member, visible),
    "members": lambda desk, members: desk.bench.show_members(members),
    "heatmap": lambda desk, value: desk.bench.set_heatmap(value),
    "opacity": lambda desk, value: desk.bench.set_heatmap_opacity(value),
    "threshold": lambda desk, value: desk.bench.set_heatmap_threshold(value),
    "heatmap_structure": lambda desk, value: desk.guide.set_heatmap_structure(value),
    "heatmap_side": lambda desk, value: desk.guide.set_heatmap_side(value),
    "channel": lambda desk, value: desk.guide.set_channel(int(value)),
    "window": lambda desk, value: desk.guide.set_window(value),
    "next_hot_spot": lambda desk: desk.guide.next_hot_spot(),
    "previous_hot_spot": lambda desk: desk.guide.previous_hot_spot(),
    "hot_spot": lambda desk, number: desk.guide.go_to_hot_spot(number),
    "preview": lambda desk, version: desk.guide.preview(version),
    "next_version": lambda desk: desk.guide.next_version(),
    "previous_version": lambda desk: desk.guide.previous_version(),
    "adopt": _adopt,
    "stroke": _stroke,
    "undo": lambda desk: desk.brush.undo(),
    "redo": lambda desk: desk.brush.redo(),
    "layout": _layout,
    "enlarge": lambda desk, tag: desk.layout.enlarge(tag),
    "fit": lambda desk: desk.layout.fit(),
    "contrast": _contrast,
    "point_at": _point_at,
    "resize": _in_view(View.resize),
    "pan": _in_view(View.pan),
    "zoom": _in_view(View.magnify),
    "slice": _in_view(View.go_to_slice),
    "scroll": _in_view(lambda view, slices: view.go_to_slice(view.slice_index + slices)),
}
