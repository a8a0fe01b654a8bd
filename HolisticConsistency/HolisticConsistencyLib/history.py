"""Every decision on the open case."""

from datetime import datetime

from holistic_consistency.results.decisions import (
    Decision,
    describe_decision,
    describe_what_was_shown,
)
from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import Choice, button, plain_label, row

_ELSEWHERE = "To see all decisions on this scan, open its results under Review a folder."


class HistorySection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._chosen_id: str | None = None
        self.decisions = Choice(lambda chosen: self.attempt(self._choose, chosen))
        self.show_mask = button("Show its mask", "See that decision's mask, or build on it.")
        self.text = plain_label()
        self._choosing = row(self.decisions.widget, self.show_mask)
        self.add(self._choosing, self.text)
        self.show_mask.clicked.connect(self.handler(self._show_mask))

    def refresh(self) -> None:
        cohort, chosen = self._cohort, self._chosen
        outcome = cohort.outcome
        earlier = {decision.id for decision in outcome.earlier} if outcome else set()
        self.decisions.show(
            {item.id: f"{item.number}. {describe_decision(item)}" for item in cohort.history},
            chosen.id if chosen else None,
        )
        self._choosing.setVisible(chosen is not None)
        self.show_mask.setEnabled(chosen is not None and chosen.id not in earlier)
        lines = [_in_full(item, on_earlier_mask=item.id in earlier) for item in cohort.history]
        empty = "Nobody has decided yet." if cohort.case else _ELSEWHERE
        self.text.setText("\n".join(lines) or empty)

    @property
    def _chosen(self) -> Decision | None:
        history = self._cohort.history
        return next((d for d in history if d.id == self._chosen_id), next(iter(history), None))

    def _choose(self, decision_id: str) -> None:
        self._chosen_id = decision_id

    def _show_mask(self) -> None:
        if (decision := self._chosen) is not None:
            self.replacing_edits(lambda: self._cohort.show_decision(decision))


def _in_full(decision: Decision, *, on_earlier_mask: bool) -> str:
    parts = [
        f"{decision.number}. {describe_decision(decision)}",
        "Made on an earlier mask." * on_earlier_mask,
        f"{_local_time(decision.created)}, after {decision.seconds:,.0f} s,",
        f"at {describe_what_was_shown(decision)}.",
        *(f"{name}: {count:,} voxels changed." for name, count in decision.changed_voxels.items()),
        decision.comment and f"Comment: {decision.comment}",
    ]
    return " ".join(filter(None, parts))


def _local_time(stamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M}"
    except (OSError, OverflowError, ValueError):
        return stamp
