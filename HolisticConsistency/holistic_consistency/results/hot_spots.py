"""A case's hot spots: found once, when it is scored, so that a reviewer need not wait for them.

The file only saves time. One that is missing, damaged, newer or of another run is passed over.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from holistic_consistency.core.files import FORMAT
from holistic_consistency.results.arrays import UNREADABLE, write_arrays
from holistic_consistency.results.case import HOT_SPOTS, Case
from holistic_consistency.results.checking import compare as compare
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.hot_spots import METHOD, Components, HotSpots
from holistic_consistency.scoring.hot_voxels import KINDS


@dataclass(frozen=True)
class Place:
    """A voxel to look at, [k, j, i], and the index of the structure that it is about, if any."""

    voxel: tuple[int, ...]
    structure: int | None


def first_places(hot_spots: HotSpots, shape: tuple[int, ...]) -> list[Place]:
    """That of the costliest hot spot, or none."""
    return [
        Place(tuple(spot.inner_point(shape).tolist()), spot.structure)
        for spot, _ in hot_spots.ranked()[:1]
    ]


def write_hot_spots(folder: Path, run: str, comparison: Comparison) -> None:
    """Search the whole mask, and store what is found for `run`."""
    hot_spots = HotSpots(comparison)
    hot_spots.search()
    found, first = hot_spots.regions(), first_places(hot_spots, comparison.shape)
    places = [(*one.voxel, -1 if one.structure is None else one.structure) for one in first]
    write_arrays(
        folder / HOT_SPOTS,
        run=run,
        method=METHOD,
        first=np.array(places, np.int32).reshape(-1, 4),
        regions=np.stack([found.structures, found.kinds, found.counts]).astype(np.int32),
        steps=np.diff(found.starts, prepend=0).astype(np.int32),
        lengths=(found.stops - found.starts).astype(np.int32),
    )


def read_first_places(case: Case) -> list[Place] | None:
    """None if they must be searched for."""
    # Searching again gives the same.
    with contextlib.suppress(*UNREADABLE), _opened(case) as arrays:
        known = range(len(case.result.structures))
        return [
            Place((k, j, i), structure if structure in known else None)
            for k, j, i, structure in arrays["first"].tolist()
        ]
    return None


def read_regions(case: Case, shape: tuple[int, ...]) -> Components | None:
    """None if they must be searched for."""
    # Searching again gives the same.
    with contextlib.suppress(*UNREADABLE), _opened(case) as arrays:
        structures, kinds, counts = arrays["regions"].astype(int)
        starts, lengths = np.cumsum(arrays["steps"], dtype=int), arrays["lengths"]
        fits = (
            counts.sum() == len(starts) == len(lengths)
            and ((starts >= 0) & (lengths > 0) & (starts + lengths <= math.prod(shape))).all()
            and ((counts > 0) & (kinds >= 0) & (kinds < len(KINDS))).all()
            and (structures < len(case.result.structures)).all()
        )
        return Components(structures, kinds, counts, starts, starts + lengths) if fits else None
    return None


@contextlib.contextmanager
def _opened(case: Case) -> Iterator[Any]:
    with (case.folder / HOT_SPOTS).open("rb") as file, np.load(file) as arrays:
        found = [arrays[name].item() for name in ("format", "method", "run")]
        if found != [FORMAT, METHOD, case.result.run]:
            raise ValueError("not for this run, or this version")
        yield arrays
