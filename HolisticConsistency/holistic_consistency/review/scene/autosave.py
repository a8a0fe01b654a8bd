"""Keeping an open case's unsaved edits on disk, and offering back those of an earlier time."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.core.files import explained_write_errors, unique_name
from holistic_consistency.review.drafts import (
    DraftOffer,
    draft_path,
    find_drafts,
    read_comment,
    write_comment,
    write_draft,
)
from holistic_consistency.review.scene import editing
from holistic_consistency.review.scene.edit_observer import EditObserver
from holistic_consistency.review.scene.segmentations import draft_layers
from holistic_consistency.review.scene.state import SCAN, ResultState

# Edits are saved in the first pause this long, and at the latest after LONGEST_SECONDS.
PAUSE_SECONDS = 2.0
LONGEST_SECONDS = 30.0
_RETRY_SECONDS = 10.0


class Autosave:
    """For one opening of one case. `comment` is kept on disk too."""

    def __init__(self, state: ResultState, edits: EditObserver, reviewer: str) -> None:
        self.state = state
        # Why the edits could not be saved.
        self.problem: str | None = None
        self.comment = self._saved_comment = read_comment(self.state.folder, reviewer)
        self._edits = edits
        self._reviewer = reviewer
        self._name = unique_name()
        self._files: set[Path] = set()
        self._saved_count = -1
        self._last_safe = self._retry_at = monotonic()
        self._offers = find_drafts(self.state.folder, self.state.result, reviewer)

    @property
    def offer(self) -> DraftOffer | None:
        """The newest draft of an earlier opening that is neither restored nor discarded."""
        return next(iter(self._offers), None)

    @property
    def is_current(self) -> bool:
        """Whether a crash now would lose no edit."""
        return not self._edits.touched_roles or self._saved_count == self._edits.edit_count

    def set_reviewer(self, reviewer: str) -> None:
        """The edits on show pass to the new name."""
        if self._saved_comment:
            write_comment(self.state.folder, self._reviewer, "")
        self._reviewer, self._saved_count, self._saved_comment = reviewer, -1, ""
        self.save_if_needed()
        found = find_drafts(self.state.folder, self.state.result, reviewer)
        self._offers = [offer for offer in found if offer.path not in self._files]

    def poll(self) -> None:
        """Save the comment, and the edits if they are due. Failing to shows in `problem`."""
        now = monotonic()
        self.save_comment()
        # The same reviewer may have discarded it in another window. A share that is away for
        # now tells nothing.
        with contextlib.suppress(OSError):
            if not all(path.exists() for path in self._files):
                self._saved_count = -1
        if self.is_current:
            self._last_safe = now
        elif now >= self._retry_at and (
            now - self._edits.last_edit >= PAUSE_SECONDS or now - self._last_safe >= LONGEST_SECONDS
        ):
            self.save_if_needed()

    def save_if_needed(self) -> None:
        """At once, with no wait for a pause. Failing to shows in `problem`."""
        if not self.is_current:
            # `problem` says why.
            with contextlib.suppress(HolisticConsistencyError):
                self._save(self._edits.touched_roles)

    def follow(self) -> None:
        """Edits that were decided or discarded need no draft."""
        if not self._edits.touched:
            self._keep_only(set())

    def set_aside(self) -> None:
        """Write the edits as a draft that outlives this opening. Raises if that fails."""
        self._save(editing.unsaved_roles(self.state))
        self._files, self._name = set(), unique_name()

    def save_comment(self) -> None:
        if self.comment != self._saved_comment:
            # It is tried again at the next poll.
            with contextlib.suppress(HolisticConsistencyError):
                write_comment(self.state.folder, self._reviewer, self.comment)
                self._saved_comment = self.comment

    def finish(self) -> None:
        """As the case leaves: unsaved edits become a draft, and a draft that is not needed goes."""
        self.save_comment()
        if not self._edits.touched:
            self._keep_only(set())
        elif roles := editing.unsaved_roles(self.state):
            # `problem` says why.
            with contextlib.suppress(HolisticConsistencyError):
                self._save(roles)
        # A node that was deleted with edits in it leaves its draft behind.
        elif len(self._edits.touched_roles) == len(self._edits.touched):
            self._keep_only(set())

    def note_restored(self, offer: DraftOffer) -> None:
        """Its edits are on show again, and its time counts towards the next decision."""
        self._edits.stopwatch.set(self._edits.stopwatch.seconds + offer.seconds)
        self._offers.remove(offer)
        # It goes once a newer draft or a decision holds the edits.
        self._files.add(offer.path)
        self.save_if_needed()

    def discard_offer(self) -> None:
        """Delete its file. Raises if there is no offer, or the file stays."""
        offer = self.require_offer()
        with explained_write_errors(offer.path):
            busy_files.remove(offer.path)
        self._offers.remove(offer)

    def require_offer(self) -> DraftOffer:
        """Raises InputError if there is none."""
        if self.offer is None:
            raise InputError("This case has no autosaved edits of yours.")
        return self.offer

    def _save(self, roles: Sequence[str]) -> None:
        state, seconds, written = self.state, self._edits.stopwatch.seconds, set()
        try:
            for role in roles:
                node = state.node(role)
                assert node is not None
                parent = (state.node(SCAN) or node).GetParentTransformNode()
                path = draft_path(state.folder, self._reviewer, f"{self._name}-{role}")
                layers = draft_layers(node, state.grid, parent)
                write_draft(
                    path,
                    state.result,
                    layers,
                    reviewer=self._reviewer,
                    seconds=seconds,
                    base=state.decision,
                )
                written.add(path)
        except HolisticConsistencyError as error:
            self._files |= written
            self.problem = f"Your latest edits of {state.result.case} are not autosaved. {error}"
            self._retry_at = monotonic() + _RETRY_SECONDS
            raise
        self._keep_only(written)
        self._saved_count, self._last_safe = self._edits.edit_count, monotonic()

    def _keep_only(self, files: set[Path]) -> None:
        for path in self._files - files:
            busy_files.discard(path)
        self._files, self.problem = files, None
