"""How far each case lies from its peers, in robust spreads.

Arrays are indexed [case, structure], and hold NaN where a value is unknown or not to be judged.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# Other cases that have the same measure. With fewer, nothing is called unlike them.
MIN_PEERS = 8
# A value with this share of its peers close by belongs to a group, such as a contrast phase.
_GROUP_SHARE, _GROUP_LEAST, _CLOSE_SPREADS = 0.05, 2, 1.5
# The least spread, so that a very even cohort doesn't make a small difference look large.
_LEAST_LOG_VOLUME, _LEAST_INTENSITY, _LEAST_DISTANCE = 0.12, 0.08, 0.08
# A case's own size or gain can be told only from this many structures.
_FOR_SIZE, _FOR_GAIN = 5, 3
_NEIGHBOURS, _CASES_FOR_NEIGHBOURS = 7, 60


@dataclass(frozen=True, eq=False)
class Deviation:
    """`spreads` is signed, 0 for a value that belongs to a group, and NaN where none is judged."""

    spreads: np.ndarray
    # The peers' median, for each structure.
    usual: np.ndarray


def median(values: np.ndarray, axis: int) -> np.ndarray:
    """Without the NaNs, and NaN where there is nothing else.

    numpy's nanmedian warns of that, and is several times slower on short axes.

    >>> median(np.array([[1, np.nan], [np.nan, np.nan], [4, np.nan]]), 0).tolist()
    [2.5, nan]
    """
    if not values.shape[axis]:
        return np.asarray(values.sum(axis=axis) * np.nan)
    ordered, counts = np.sort(values, axis=axis), (~np.isnan(values)).sum(axis=axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, n // 2, axis) for n in (counts - 1, counts))
    return ((low + high) / 2).squeeze(axis)


def deviation(values: np.ndarray, least_spread: np.ndarray | float) -> Deviation:
    """From each column's median, in its median absolute deviations scaled as for a normal law."""
    usual, counts = median(values, 0), np.isfinite(values).sum(axis=0)
    spread = np.fmax(1.4826 * median(np.abs(values - usual), 0), least_spread)
    # The spread of a few peers is often too small by chance.
    spread = spread * (1 + 4 / np.maximum(counts, 1))
    spreads = (values - usual) / np.where((counts > MIN_PEERS) & (spread > 0), spread, np.nan)
    for column in np.flatnonzero((np.abs(spreads) > 2).any(axis=0)):
        own = spreads[:, column]
        ordered, far = np.sort(own), np.flatnonzero(np.abs(own) > 2)
        # A brighter group also scatters more.
        close = np.maximum(_CLOSE_SPREADS, np.abs(own[far]) / 3)
        low, high = np.searchsorted(ordered, [own[far] - close, own[far] + close])
        own[far[high - low - 1 >= max(_GROUP_LEAST, _GROUP_SHARE * counts[column])]] = 0
    return Deviation(spreads, usual)


def volume_deviations(ml: np.ndarray) -> tuple[Deviation, Deviation]:
    """Of the log volumes, allowing for each case's size, and of that size, as one column."""
    logs = np.log(ml)
    size = _shared(logs - median(logs, 0), _FOR_SIZE)
    each = deviation(logs - np.nan_to_num(size), _LEAST_LOG_VOLUME)
    # A small organ in a large body is no fault if its own volume is a usual one.
    plain = deviation(logs, _LEAST_LOG_VOLUME).spreads
    spreads = np.where(np.abs(plain) < 2, plain, each.spreads)
    return Deviation(spreads, each.usual), deviation(size, _LEAST_LOG_VOLUME)


def intensity_deviation(intensities: np.ndarray) -> Deviation:
    """After taking out each scan's gain, since the scale of an MRI is arbitrary."""
    scaled = intensities
    # The second round has a template that the gains no longer blur.
    for _ in range(2):
        usual = median(scaled, 0)
        level = median(np.abs(usual), 0)
        # A ratio to a value near zero, as of a fluid in CT, says nothing of the gain.
        telling = np.where(np.abs(usual) > level / 4, usual, np.nan)
        gain = _shared(intensities / telling, _FOR_GAIN)
        scaled = intensities / np.where(gain <= 0, 1, gain)
    return deviation(scaled, _LEAST_INTENSITY * np.fmax(np.abs(usual), level))


def nearest_structures(centers: np.ndarray) -> list[np.ndarray]:
    """For each structure, those that usually lie nearest. `centers` has a last axis of 3."""
    nearest = []
    for column in range(centers.shape[1]):
        cases = np.flatnonzero(np.isfinite(centers[:, column, 0]))
        sample = centers[cases[:: 1 + len(cases) // _CASES_FOR_NEIGHBOURS]]
        distances = np.linalg.norm(sample - sample[:, [column]], axis=-1)
        is_common = 2 * np.isfinite(distances).sum(axis=0) > len(sample)
        is_common[column] = False
        others = np.flatnonzero(is_common)
        nearest.append(others[np.argsort(median(distances[:, others], 0))][:_NEIGHBOURS])
    return nearest


def position_spreads(centers: np.ndarray, ml: np.ndarray) -> np.ndarray:
    """How unusual most of a structure's distances to its neighbours are. It takes two of them.

    Distances depend on neither the scan's origin nor the way that the patient lay.
    """
    found, nearest = np.full(ml.shape, np.nan), nearest_structures(centers)
    widths = 10 * np.cbrt(median(ml, 0))
    ratios = np.full(ml.shape, np.nan)
    for column, distances in _distances(centers, nearest):
        ratios[:, column] = median(distances / np.maximum(median(distances, 0), 1e-6), 1)
    size = _shared(ratios, _FOR_SIZE)
    for column, distances in _distances(centers, nearest):
        scaled = distances / np.where(size > 0, size, 1)
        least = _LEAST_DISTANCE * np.fmax(median(scaled, 0), widths[column])
        spreads = np.sort(np.abs(deviation(scaled, least).spreads), axis=1)
        counts = np.isfinite(spreads).sum(axis=1)
        # The lower median, so that one misplaced neighbour doesn't accuse the others.
        middle = spreads[np.arange(len(spreads)), (counts - 1) // 2]
        found[:, column] = np.where(counts >= 2, middle, np.nan)
    return found


def _distances(centers: np.ndarray, nearest: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    for column, others in enumerate(nearest):
        if len(others):
            yield column, np.linalg.norm(centers[:, others] - centers[:, [column]], axis=-1)


def _shared(values: np.ndarray, least: int) -> np.ndarray:
    """Each case's median, as one column. NaN if it has fewer than `least` values."""
    return np.where(np.isfinite(values).sum(axis=1) >= least, median(values, 1), np.nan)[:, None]
