"""A reviewer's decisions. Each is a new file, so none can overwrite another or the scored mask."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["accepted", "rejected"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """`hc` is the score that was shown, and `mask_sha256` the scored mask that was judged."""

    id: str
    case: str
    run: str
    verdict: Verdict
    edited: bool
    reviewer: str
    created: str
    seconds: float
    comment: str
    hc: float | None
    mask_sha256: str
    # The edited mask's file name, beside the decision's.
    edited_mask: str | None = None
    # Structure's name -> voxels added or removed.
    changed_voxels: dict[str, int] = field(default_factory=dict)


def describe_decision(decision: Decision) -> str:
    """Such as "Accepted with edits by A. Reader."."""
    edits = " with edits" if decision.edited else ""
    reviewer = f" by {decision.reviewer}" if decision.reviewer else ""
    return f"{decision.verdict.capitalize()}{edits}{reviewer}".rstrip(".") + "."
