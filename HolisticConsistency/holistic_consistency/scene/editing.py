"""The copy that the reviewer edits, and the decision that stores it."""

from collections.abc import Sequence

import slicer

from holistic_consistency.errors import InputError
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.decisions import Decision, Edits, read_decided_mask
from holistic_consistency.review.edits import edits_between
from holistic_consistency.review.segments import DrawnSegment, digest, mask_of
from holistic_consistency.scene import overlays
from holistic_consistency.scene.nodes import set_visible
from holistic_consistency.scene.segmentations import read_segments
from holistic_consistency.scene.state import COPY, MASK, ROLE_ATTRIBUTE, SCAN, ResultState

# Parameters: the digest of the scored mask, and of the mask in the latest decision.
_SCORED, _DECIDED = "scored_digest", "decided_digest"


def remember_scored_mask(state: ResultState) -> None:
    state.set(_SCORED, digest(_drawn(state, MASK)))


def restore_decided_edits(state: ResultState) -> None:
    """Put the latest decision's edits on show, so that deciding again builds on them."""
    decision = state.decision
    if decision and decision.edited and not state.node(COPY):
        mask, _ = read_decided_mask(state.judged_case(), decision)
        overlays.add_mask(state, COPY, mask)
        set_visible(state.node(COPY), bool(state.node(SCAN)))
        set_visible(state.node(MASK), False)
        state.set(_DECIDED, digest(_drawn(state, COPY)))


def recover_copy(state: ResultState) -> None:
    """Without a copy, take the scored node if it was painted on, or else the decided edits."""
    _claim_direct_edits(state)
    restore_decided_edits(state)


def build_on(state: ResultState, decision: Decision) -> None:
    # Read first, so that a mask that can't be shown changes nothing.
    read_decided_mask(state.judged_case(), decision)
    remember_decision(state, decision, None)
    state.remove(COPY)


def replace_copy(
    state: ResultState, drawn: Sequence[DrawnSegment]
) -> slicer.vtkMRMLSegmentationNode:
    overlays.scan_of(state)
    mask = edits_between(*state.judged_case().read_mask(), drawn).mask
    state.remove(COPY)
    set_visible(state.node(MASK), False)
    return overlays.add_mask(state, COPY, mask)


def begin_editing(state: ResultState) -> slicer.vtkMRMLSegmentationNode:
    overlays.scan_of(state)
    recover_copy(state)
    if not state.node(COPY):
        # From the scene where possible, so that editing goes on without the folder.
        drawn = _drawn(state, MASK) if state.node(MASK) else []
        mask = mask_of(drawn, state.grid.shape) if drawn else state.judged_case().read_mask()[0]
        overlays.add_mask(state, COPY, mask)
    set_visible(state.node(MASK), False)
    set_visible(state.node(COPY), True)
    return state.node(COPY)


def unsaved_roles(state: ResultState) -> list[str]:
    """The roles of the nodes that hold voxels which no file of the case holds."""
    stored = (state.get(_SCORED), state.get(_DECIDED))
    roles = [role for role in (COPY, MASK) if state.node(role)]
    return [role for role in roles if digest(_drawn(state, role)) not in stored]


def discard_edits(state: ResultState) -> None:
    """Go back to what is stored: the latest decision's mask, or else the scored one."""
    for role in {COPY, *unsaved_roles(state)}:
        state.remove(role)


def to_decide(state: ResultState) -> tuple[StoredCase, Edits | None, str | None]:
    """The case as it was shown, the edits, and their digest for `remember_decision`."""
    recover_copy(state)
    if _was_edited_directly(state):
        raise InputError(
            "Both the scored mask and its copy were edited, and only the copy can be stored. Move "
            f'what you need into the copy, delete "{state.node_name("mask")}", and decide again.'
        )
    case = state.judged_case()
    scored, grid = case.read_mask()
    if not state.node(COPY):
        return case, None, None
    drawn = _drawn(state, COPY)
    return case, edits_between(scored, grid, drawn), digest(drawn)


def remember_decision(state: ResultState, decision: Decision, drawn_digest: str | None) -> None:
    state.decision = decision
    state.set(_DECIDED, drawn_digest)


def _drawn(state: ResultState, role: str) -> list[DrawnSegment]:
    node = state.node(role)
    assert node is not None
    return read_segments(node, state.grid, (state.node(SCAN) or node).GetParentTransformNode())


def _was_edited_directly(state: ResultState) -> bool:
    return bool(state.node(MASK)) and digest(_drawn(state, MASK)) != state.get(_SCORED)


def _claim_direct_edits(state: ResultState) -> None:
    """Nothing stops the Segment Editor from painting the scored node. That makes it the copy."""
    node = state.node(MASK)
    if node and not state.node(COPY) and _was_edited_directly(state):
        state.release(MASK)
        node.SetName(state.node_name("edited mask"))
        node.SetAttribute(ROLE_ATTRIBUTE, COPY)
        state.parameter_node.SetNodeReferenceID(COPY, node.GetID())
