"""What a calibration's cases were like, and how another case differs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from holistic_consistency.results.record import CaseResult, StructureResult
from holistic_consistency.results.setup import listed

Range = tuple[float, float]

# A new case of the same kind often sets a record, so each range gets a margin.
_SCORE_MARGIN = 0.1
_VOLUME_FACTOR, _SPACING_FACTOR, _FIELD_OF_VIEW_FACTOR = 1.5, 1.25, 1.5
_OPENING_WORDS = 4
_ROUNDING = 1e-6
WARNED = "The calibration does not cover cases with such a warning."
# It opens like the warning on the scan's own edge, which can be usual.
_CUT_BY_REGION = "At the edge of the region"


@dataclass(frozen=True, kw_only=True)
class Seen:
    # The combined score at evenly spaced quantiles, from the lowest to the highest.
    scores: tuple[float, ...]
    # In millilitres, or in pixels for pictures. A structure that no mask had is missing.
    volumes: dict[str, Range]
    always_present: tuple[str, ...]
    # In millimetres, for each axis in order of size. Empty where no result recorded them.
    spacing: tuple[Range, ...]
    field_of_view: tuple[Range, ...]
    sources: tuple[str, ...]
    # The opening words of warnings that were common, and so are no news.
    usual_warnings: tuple[str, ...]

    def percentile(self, score: float) -> float:
        return float(np.interp(score, self.scores, np.linspace(0, 1, len(self.scores))))

    def cautions(self, result: CaseResult) -> Iterator[str]:
        """A sentence for each way in which the case is unlike those seen."""
        score, lowest, highest = result.scores.get("combined"), self.scores[0], self.scores[-1]
        margin = _SCORE_MARGIN * (highest - lowest) + _ROUNDING
        ceiling = highest + min(margin, (1 - highest) / 2 + _ROUNDING)
        if score is not None and not lowest - margin <= score <= ceiling:
            yield (
                f"Its combined score, {score:.3f}, is outside the calibration's {lowest:.3f} to "
                f"{highest:.3f}."
            )
        if score is not None:
            yield from self._structure_cautions(result)
        for what, sizes, ranges, factor in (
            ("spacing", spacing_of(result), self.spacing, _SPACING_FACTOR),
            ("field of view", field_of_view_of(result), self.field_of_view, _FIELD_OF_VIEW_FACTOR),
        ):
            alike = len(sizes) == len(ranges) and all(
                _within(size, seen, factor) for size, seen in zip(sizes, ranges, strict=True)
            )
            if sizes and ranges and not alike:
                by = " x ".join(f"{size:.4g}" for size in sizes)
                yield f"Its {what}, {by} mm, is unlike that of the calibration's scans."
        if result.source and self.sources and result.source not in self.sources:
            known = listed(self.sources)
            yield f'Its source is "{result.source}", and the calibration saw {known}.'
        if self.is_warned(result):
            yield WARNED

    def is_warned(self, result: CaseResult) -> bool:
        return any(
            opening_of(warning) not in self.usual_warnings or warning.startswith(_CUT_BY_REGION)
            for warning in result.warnings
        )

    def _structure_cautions(self, result: CaseResult) -> Iterator[str]:
        present = {item.name: volume_of(item) for item in result.structures if item.voxels}
        if missing := [name for name in self.always_present if name not in present]:
            yield f"The mask lacks {listed(missing)}, which every calibration case had."
        if new := [name for name in present if name not in self.volumes]:
            yield f"The mask has {listed(new)}, which no calibration case had."
        if odd := [
            name
            for name, volume in present.items()
            if name in self.volumes and not _within(volume, self.volumes[name], _VOLUME_FACTOR)
        ]:
            yield f"The volume of {listed(odd)} is far outside the calibration's range."


def volume_of(structure: StructureResult) -> float:
    return structure.voxels if structure.volume_ml is None else structure.volume_ml


def spacing_of(result: CaseResult) -> list[float]:
    return sorted(step for _, step in _axes(result))


def field_of_view_of(result: CaseResult) -> list[float]:
    return sorted(size * step for size, step in _axes(result))


def opening_of(warning: str) -> str:
    """What tells a warning's kind. It stops short of numbers and of files' names."""
    words = re.match(r"(?:[A-Za-z'-]+,? )*", warning)
    return " ".join(words[0].split()[:_OPENING_WORDS]) if words else ""


def _axes(result: CaseResult) -> list[tuple[int, float]]:
    """The scored part's size and spacing. A picture with no spacing has none."""
    scan = result.scan
    axes = zip(result.box, scan.shape if scan.has_spacing else (), scan.spacing, strict=False)
    return [(len(range(size)[part]), step) for part, size, step in axes if size > 1]


def _within(value: float, seen: Range, factor: float) -> bool:
    return seen[0] / factor <= value <= seen[1] * factor
