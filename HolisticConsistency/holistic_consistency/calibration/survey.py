"""Summing up what a calibration's cases were like, with nothing that tells one case."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from holistic_consistency.calibration.labelled import LabelledCase
from holistic_consistency.estimation import seen
from holistic_consistency.estimation.seen import Range, Seen
from holistic_consistency.results.sharing import shareable

_QUANTILES = 11
# A warning is usual if this share of the subjects had it, and this many.
_USUAL_SHARE, _USUAL_COUNT = 0.1, 5
# However common these are, they say that something is wrong. An opening of "" is a file's name.
_NEVER_USUAL = (
    "",
    "Left and right seem",
    "The model declares the",
    "The scan doesn't seem",
    "The scan's intensities are",
    "The scan looks like",
)


def survey(cases: Sequence[LabelledCase]) -> Seen:
    results = [case.result for case in cases]
    scores = [score for item in results if (score := item.scores.get("combined")) is not None]
    volumes, warned = defaultdict(list), defaultdict(set)
    for case in cases:
        for structure in case.result.structures:
            if structure.voxels:
                volumes[structure.name].append(seen.volume_of(structure))
        for warning in case.result.warnings:
            warned[seen.opening_of(warning)].add(case.subject)
    often = max(_USUAL_SHARE * len({case.subject for case in cases}), _USUAL_COUNT)
    usual = {opening for opening, subjects in warned.items() if len(subjects) >= often}
    # An opening can reach into a file's name that has spaces.
    usual = {opening for opening in usual if shareable(opening) == opening}
    quantiles = np.quantile(scores, np.linspace(0, 1, _QUANTILES))
    return Seen(
        scores=tuple(quantiles.round(6).tolist()),
        volumes={name: _range(own) for name, own in volumes.items()},
        always_present=tuple(name for name, own in volumes.items() if len(own) == len(scores)),
        spacing=_ranges([seen.spacing_of(item) for item in results]),
        field_of_view=_ranges([seen.field_of_view_of(item) for item in results]),
        sources=tuple(sorted({item.source for item in results if item.source})),
        usual_warnings=tuple(sorted(usual.difference(_NEVER_USUAL))),
    )


def _ranges(sizes: Sequence[Sequence[float]]) -> tuple[Range, ...]:
    axes = max(map(len, sizes))
    return tuple(map(_range, zip(*(own for own in sizes if len(own) == axes), strict=True)))


def _range(values: Iterable[float]) -> Range:
    ordered = sorted(values)
    return float(f"{ordered[0]:.3g}"), float(f"{ordered[-1]:.3g}")
