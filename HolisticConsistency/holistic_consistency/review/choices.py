"""The versions of one hot spot that a reviewer can step through and adopt."""

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.overlays import member_color
from holistic_consistency.review.guidance import Version
from holistic_consistency.review.guide_words import describe_changes
from holistic_consistency.review.live_case import LiveCase
from holistic_consistency.review.tour import Stop
from holistic_consistency.scoring.comparison import Versions
from holistic_consistency.scoring.live_mask import Change


class Choices:
    """They hold until the mask changes. A head too coarse for the structure has no version."""

    def __init__(self, case: LiveCase, stop: Stop) -> None:
        comparison, members = case.comparison, case.result.members
        self._drawn = Versions(comparison, stop.voxels)
        structure = stop.first.structure
        weights = (
            [m.weight for m in members] if structure is None else comparison.shares[:, structure]
        )
        self._rows = {one.id: n for n, one in enumerate(members) if weights[n]}

        def version(key: str, name: str, color: str) -> Version:
            change = describe_changes(self.changes(key), comparison.structures, case.voxel_ml)
            return Version(key, name, color, change)

        self.versions = [
            version(one.id, one.name, member_color(one, members))
            for one in members
            if one.id in self._rows
        ]

    def changes(self, version_id: str) -> list[Change]:
        if version_id not in self._rows:
            raise InputError(
                f"This hot spot has no version {version_id!r}. Choose one from its list."
            )
        return self._drawn.of_member(self._rows[version_id])
