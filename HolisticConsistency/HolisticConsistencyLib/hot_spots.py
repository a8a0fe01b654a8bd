"""Where to look next, and the members' versions of that place."""

import qt

from holistic_consistency.review.session import ReviewSession
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.keys import with_key
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import Choice, arrow, button, column, plain_label, row


class HotSpotSection(Section):
    """`more` holds the versions, to be placed under the decision."""

    def __init__(self, session: ReviewSession, editor: Editor) -> None:
        super().__init__(session)
        self._editor = editor
        self.line = plain_label()
        # Two lines' room, so that the buttons stay under the mouse.
        self.line.setMinimumHeight(2 * self.line.fontMetrics().height() + 2)
        self.spots = Choice(lambda number: self.attempt(self._go_to, number))
        self.previous = arrow(qt.Qt.LeftArrow, "Previous hot spot")
        self.next = button(
            with_key("Next hot spot", "next_hot_spot"),
            "Move all views to the next hot spot.",
        )
        self.versions = Choice(lambda version: self.attempt(session.hot_spots.preview, version))
        self.versions.widget.setToolTip("Shows one version of this place as an outline.")
        self.change = plain_label()
        self.change.setMinimumHeight(self.change.fontMetrics().height())
        self.previous_version = arrow(qt.Qt.LeftArrow, "Previous version")
        self.next_version = arrow(qt.Qt.RightArrow, "Next version")
        self.adopt = button("Adopt this version", "Draw it into the mask, in this hot spot only.")
        self.undo = button("Undo", "Undo the last adoption or stroke.")
        self._steps = row(self.spots.widget, self.previous, self.next)
        self._versions = row(self.versions.widget, self.previous_version, self.next_version)
        self.add(self._steps, self.line)
        # To be placed under the decision.
        self.more = column(self._versions, self.change, row(self.adopt, self.undo))

        for widget, action in (
            (self.previous, session.hot_spots.previous),
            (self.next, session.hot_spots.next),
            (self.previous_version, session.hot_spots.previous_version),
            (self.next_version, session.hot_spots.next_version),
            (self.adopt, session.hot_spots.adopt),
            (self.undo, editor.undo),
        ):
            widget.clicked.connect(self.handler(action))

    def refresh(self) -> None:
        hot_spots = self.session.hot_spots
        spots, spot, version = hot_spots.listed, hot_spots.current, hot_spots.version
        self.line.setText(hot_spots.line)
        listed = {s.number: f"{s.number}. {s.structure} ({s.status})" for s in spots}
        self.spots.show(
            listed if spot else {None: "Choose a hot spot", **listed}, spot.number if spot else None
        )
        self._steps.setEnabled(bool(spots) or hot_spots.loading)
        self.versions.show(
            {None: "Look at the members' versions"}
            | {each.id: each.name for each in hot_spots.versions},
            version.id if version else None,
            colors={each.id: each.color for each in hot_spots.versions},
        )
        # Never hidden, so that Accept and Reject stay in one place from case to case.
        for widget in (self._versions, self.change):
            widget.setEnabled(spot is not None)
        self.change.setText(version.change if version else "The arrows step through them.")
        self.adopt.setEnabled(version is not None)
        self.undo.setEnabled(self._editor.is_attached)

    def _go_to(self, number: int | None) -> None:
        if number is not None:
            self.session.hot_spots.go_to(number)
