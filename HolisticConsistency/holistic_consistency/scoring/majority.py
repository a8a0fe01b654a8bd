"""Plain votes among label maps, one vote each."""

from collections.abc import Iterator, Sequence

import numpy as np

from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring.heatmaps import to_eight_bits
from holistic_consistency.scoring.votes import draws


def majority(label_maps: Sequence[np.ndarray]) -> np.ndarray:
    """The commonest label at each voxel of label maps of one shape. A tie goes to the lowest.

    >>> majority([np.array([1, 2, 0]), np.array([1, 3, 2]), np.array([0, 1, 2])]).tolist()
    [1, 1, 2]
    """
    labels = label_maps[0].copy()
    disputed = np.zeros(labels.shape, bool)
    for other in label_maps[1:]:
        disputed |= other != labels
    ballots = np.sort([other[disputed] for other in label_maps], axis=0)
    support = np.array([(ballots == ballot).sum(axis=0) for ballot in ballots])
    labels[disputed] = np.take_along_axis(ballots, support.argmax(axis=0)[None], axis=0)[0]
    return labels


def shares_for(
    structures: Sequence[Structure], label_maps: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each structure in turn, the share of the label maps that draw it."""
    for structure in structures:
        votes = np.zeros(label_maps[0].shape, np.uint16)
        for labels in label_maps:
            votes += draws(labels, structure)
        yield votes / np.float32(len(label_maps))


def share_against(mask: Mask, label_maps: Sequence[np.ndarray]) -> np.ndarray:
    """The share of the label maps that differ from the mask; 255 is all of them."""
    against = np.zeros(mask.shape, np.float32)
    for labels in label_maps:
        against += (mask.arranged_alike(labels).layers != mask.layers).any(axis=0)
    return to_eight_bits(against / len(label_maps))
