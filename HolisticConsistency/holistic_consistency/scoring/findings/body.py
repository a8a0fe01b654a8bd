"""Where each structure belongs in this scan, judged from where the others are."""

from collections.abc import Collection, Mapping

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring.findings.anatomy import Expected
from holistic_consistency.scoring.findings.drawn import Drawn
from holistic_consistency.scoring.findings.survey import Survey

# Places are boxes of shape (3, 2), in millimetres along the patient's R, A and S.
X, Y, Z = range(3)


class Body:
    """The anatomy's usual places, moved onto `drawn`, which is keyed by the anatomy's names."""

    def __init__(self, survey: Survey, drawn: Mapping[str, Drawn], *, mirrored: bool) -> None:
        self._survey = survey
        self._signs = np.array([-1.0 if mirrored else 1.0, 1.0, 1.0])
        entries = survey.anatomy.structures
        anchors = {name: one for name, one in drawn.items() if entries[name].place}
        self._names = list(anchors)
        self._entries = [entries[name] for name in anchors]
        self._seen = np.array([self.place_of(one.box) for one in anchors.values()]).reshape(
            -1, 3, 2
        )
        self._is_cut = np.array([one.at_edge[::-1] for one in anchors.values()], bool)
        self._is_cut = self._is_cut.reshape(-1, 3, 2)
        self._is_cut[[n for n, entry in enumerate(self._entries) if entry.flat_ends], Z] = True
        as_stated = self._fit()
        # Prepared data sets often have front and back exchanged, in the scan and the mask alike.
        self._signs[Y] = -1
        if not self._fit() < 0.75 * as_stated:
            self._signs[Y] = 1
            self._fit()

    def place_of(self, box: Box) -> np.ndarray:
        """Of a box of the survey's grid. An oblique one is taken as if it were turned upright."""
        ends = np.array([(part.start - 0.5, part.stop - 0.5) for part in box])
        half = (np.diff(ends)[:, 0] * self._survey.spacing / 2)[::-1]
        return self._survey.grid.to_ras(ends.mean(axis=1))[:, None] + np.outer(half, (-1, 1))

    def ends_of(self, place: np.ndarray) -> np.ndarray:
        """The inverse of `place_of`, as continuous (start, stop) that may lie outside the view."""
        half = np.diff(place)[::-1, 0] / self._survey.spacing / 2
        middle = self._survey.grid.to_index(place.mean(axis=1)) + 0.5
        return middle[:, None] + np.outer(half, (-1, 1))

    def expect(self, entry: Expected, without: Collection[str] = ()) -> np.ndarray | None:
        """Its place, from the structures near it. None if none tells its height."""
        if not entry.place or not self._entries:
            return None
        usual = self._usual(entry)
        apart = np.maximum(self._places[:, :, 0] - usual[:, 1], usual[:, 0] - self._places[:, :, 1])
        left_out = {entry.name, *without}
        is_other = np.array([name not in left_out for name in self._names])
        is_near = is_other & (np.linalg.norm(apart.clip(0), axis=1) < 100)
        if not np.isfinite(self._offsets[is_near, Z]).any():
            return None
        centres = np.linalg.norm(self._places.mean(axis=2) - usual.mean(axis=1), axis=1)
        weights = is_other * np.where(self._is_cut.any(axis=(1, 2)), 0.3, 1) / (centres + 60) ** 2
        offset = np.array([_median(along, weights) for along in self._offsets.T])
        return usual + offset[:, None] if np.isfinite(offset).all() else None

    def shift(self, one: Drawn, entry: Expected, without: Collection[str] = ()) -> float | None:
        """Millimetres from the place of `entry`. Only what both its ends agree on counts.

        So a structure that is large, small, cut off or leaking is still in its place.
        """
        if (place := self.expect(entry, without)) is None:
            return None
        ends = np.column_stack([self.place_of(one.box) - place, np.zeros(3)])
        return float(np.linalg.norm(np.median(ends, axis=1)))

    def _usual(self, entry: Expected) -> np.ndarray:
        return np.sort(np.array(entry.place) * self._signs[:, None], axis=1)

    def _fit(self) -> float:
        """Sets each anchor's offset, NaN where both its ends are cut. Returns their spread in Y."""
        self._places = np.array([self._usual(entry) for entry in self._entries]).reshape(-1, 3, 2)
        ends = (~self._is_cut).sum(axis=2)
        moved = ((self._seen - self._places) * ~self._is_cut).sum(axis=2)
        self._offsets = np.where(ends, moved / ends.clip(1), np.nan)
        along = self._offsets[ends[:, Y] > 0, Y]
        return float(np.abs(along - np.median(along)).mean()) if len(along) > 2 else 0.0


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """The mean of the middle third by weight, which few values don't make jump. NaN if none."""
    kept = np.flatnonzero(np.isfinite(values) & (weights > 0))
    if not len(kept):
        return np.nan
    kept = kept[np.argsort(values[kept])]
    bounds = np.r_[0, np.cumsum(weights[kept])] / weights[kept].sum()
    return float(np.average(values[kept], weights=np.diff(bounds.clip(1 / 3, 2 / 3))))
