"""Holistic Consistency (Zhang and others): a weighted sum of members' Dice with the mask."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.mask import MAX_LABEL, Mask
from holistic_consistency.images.structure import Structure

# The paper's weights: a model counts a tenth of a sub-model.
MODEL_WEIGHT = 0.1
SUB_MODEL_WEIGHT = 1.0

# Flipped passes and dropout runs stand in only where a lone model has no sub-models.
MemberKind = Literal["model", "sub-model", "flip", "dropout"]


@dataclass(frozen=True)
class Member:
    """`head` is 0 for a model's own output, then counts from its finest sub-model.

    `cell_voxels` is how many of the scan's voxels one cell of a coarse head covers. It is 0
    for a member that works at the model's full resolution. `min_cells` is how many of them it
    needs to draw a structure.
    """

    model: int
    head: int
    kind: MemberKind
    weight: float
    cell_voxels: float = 0.0
    min_cells: int = 8

    @property
    def id(self) -> str:
        """Its fixed key in a stored result."""
        return f"model{self.model}_head{self.head}"

    @property
    def name(self) -> str:
        """What a reviewer reads."""
        model = f"Model {self.model}"
        return model if self.kind == "model" else f"{model}, {self.kind} {self.head}"


@dataclass(frozen=True, eq=False)
class Overlap:
    """Voxel counts: `mask` is indexed [structure], the others [member, structure]."""

    mask: np.ndarray
    members: np.ndarray
    shared: np.ndarray

    @property
    def dice(self) -> np.ndarray:
        """Indexed [member, structure]. It is 0 if one side is empty, and 1 if both are."""
        total = self.mask + self.members
        return np.divide(2 * self.shared, total, out=np.ones(total.shape), where=total > 0)


@dataclass(frozen=True, eq=False)
class Consistency:
    """HC for each structure. `sums` and `largest_sums` are indexed [structure].

    `sums` are the paper's weighted sums of Dice, NaN where a structure is absent, and
    `largest_sums` what they would be if all agreed. `weights` is indexed [member, structure], and
    is 0 where a member is left out.
    """

    sums: np.ndarray
    largest_sums: np.ndarray
    weights: np.ndarray
    mask_is_empty: bool

    @property
    def scored(self) -> np.ndarray:
        """For each structure, whether the mask or a member has it."""
        return ~np.isnan(self.sums)

    @property
    def structure_hc(self) -> np.ndarray:
        """For each structure, from 0 to 1, or NaN where it is absent."""
        return self.sums / self.largest_sums

    @property
    def hc(self) -> float | None:
        """The case's HC, from 0 to 1. None for an empty mask."""
        return self.case_mean(self.structure_hc)

    @property
    def hc_sum(self) -> float | None:
        """The case's HC on the paper's scale, which grows with the members. None as for `hc`."""
        return self.case_mean(self.sums)

    def case_mean(self, values: np.ndarray) -> float | None:
        """The mean of a score over the structures present. An empty mask has none."""
        counted = values[self.scored & ~np.isnan(values)]
        return None if self.mask_is_empty or not counted.size else float(counted.mean())


def hc_core(overlap: Overlap, members: Sequence[Member], *, min_voxels: float) -> Consistency:
    """The paper's HC_core. `members` are in the order of the overlap's rows.

    A structure that the mask lacks is scored if a member gives it over `min_voxels`.

    >>> overlap = Overlap(np.array([4]), np.array([[4], [4]]), np.array([[4], [2]]))
    >>> members = [Member(0, 0, "model", 0.1), Member(0, 1, "sub-model", 1.0)]
    >>> round(hc_core(overlap, members, min_voxels=0).hc, 3)  # (0.1 * 1 + 1 * 0.5) / 1.1
    0.545
    """
    weights = _weights(overlap, members)
    drawn = ((overlap.members > min_voxels) & (weights > 0)).any(axis=0)
    sums = np.where((overlap.mask > 0) | drawn, (weights * overlap.dice).sum(axis=0), np.nan)
    return Consistency(sums, weights.sum(axis=0), weights, not overlap.mask.any())


def hc_among(core: Consistency, overlap: Overlap, chosen: Sequence[bool]) -> np.ndarray:
    """One half of HC: that of the chosen members alone. NaN where none of them counts."""
    weights = core.weights * np.array(chosen)[:, None]
    total, largest = (weights * overlap.dice).sum(axis=0), weights.sum(axis=0)
    return np.divide(total, largest, out=np.full(total.shape, np.nan), where=largest > 0)


def hc_mc(core: Consistency, dropout_runs: Sequence[Overlap]) -> Consistency:
    """HC_core summed over dropout runs, with the structures and weights of the plain run."""
    sums = np.sum([(core.weights * run.dice).sum(axis=0) for run in dropout_runs], axis=0)
    return Consistency(
        np.where(core.scored, sums, np.nan),
        len(dropout_runs) * core.largest_sums,
        core.weights,
        core.mask_is_empty,
    )


def count_overlap(
    mask: Mask, members: Iterable[np.ndarray], weights: np.ndarray | None = None
) -> Overlap:
    """Compare label maps, taken one at a time, with the mask. `weights` is as in `Mask.sizes`."""
    sizes, shared = [], []
    for labels in members:
        member = mask.arranged_alike(labels)
        sizes.append(member.sizes(weights=weights))
        shared.append(member.sizes(member.layers == mask.layers, weights))
    return Overlap(mask.sizes(weights=weights), np.array(sizes), np.array(shared))


def score_arrays(
    mask: ArrayLike, *, models: Iterable[ArrayLike], sub_models: Iterable[ArrayLike] = ()
) -> tuple[float | None, dict[int, float]]:
    """HC_core of a mask, from 0 to 1, and of each label that any of the arrays holds.

    `models` are the ensemble's final masks, and `sub_models` those of their deep-supervision heads:
    two or more in all. Each is an integer or boolean label map of the mask's shape, in any number
    of dimensions, with 0 as background. Labels of any size count.

    The first value is the mean over the labels, or None for an empty mask. A label that the mask
    lacks scores 0 against each member that draws it, and 1 against each that doesn't.

    >>> hc, by_label = score_arrays([1, 1, 0], models=[[1, 1, 0], [0, 1, 1]])
    >>> round(hc, 2), list(by_label)
    (0.75, [1])
    """
    mask = _label_map("mask", mask)
    finals = _label_maps("models", models, mask.shape)
    heads = _label_maps("sub_models", sub_models, mask.shape)
    others = finals + heads
    if len(others) < 2:
        raise InputError(f"HC needs two or more models and sub-models, not {len(others)}.")
    values = sorted({int(value) for labels in (mask, *others) for value in np.unique(labels)} - {0})
    if not values:
        return None, {}
    structures = [Structure.of_label(str(value), value) for value in values]
    members = [Member(n, 0, "model", MODEL_WEIGHT) for n in range(len(finals))]
    members += [Member(0, n + 1, "sub-model", SUB_MODEL_WEIGHT) for n in range(len(heads))]
    overlap = count_overlap(
        Mask.from_labels(mask.astype(np.uint16), structures),
        (labels.astype(np.uint16) for labels in others),
    )
    core = hc_core(overlap, members, min_voxels=0)
    return core.hc, dict(zip(values, core.structure_hc.tolist(), strict=True))


def _weights(overlap: Overlap, members: Sequence[Member]) -> np.ndarray:
    # The largest size that anyone gives, so that a shrunken mask can't silence its critics.
    sizes = np.maximum(overlap.mask, overlap.members.max(axis=0))
    cells = np.array([member.cell_voxels for member in members])
    counted = sizes >= (cells * [member.min_cells for member in members])[:, None]
    # A lone model would only be compared with itself, so its finest sub-model stays.
    finest_two = np.argsort(cells, kind="stable")[:2]
    counted[finest_two] = True
    return counted * np.array([member.weight for member in members])[:, None]


def _label_maps(name: str, given: Iterable[ArrayLike], shape: tuple[int, ...]) -> list[np.ndarray]:
    if not isinstance(given, Iterable):
        raise InputError(f"`{name}` must be a list of label maps, not {given!r}.")
    maps = [_label_map(f"{name}[{number}]", labels) for number, labels in enumerate(given)]
    for number, labels in enumerate(maps):
        if labels.shape != shape:
            raise InputError(
                f"`{name}[{number}]` must have the mask's shape {shape}, not {labels.shape}."
            )
    return maps


def _label_map(name: str, given: ArrayLike) -> np.ndarray:
    try:
        labels = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"`{name}` can't be made a numpy array: {error}") from error
    if not labels.ndim or not labels.size:
        raise InputError(f"`{name}` must be an array of voxels, not of the shape {labels.shape}.")
    is_whole = labels.dtype.kind in "iub"
    if not is_whole or labels.min() < 0 or labels.max() > MAX_LABEL:
        found = f"{labels.min()} to {labels.max()}" if is_whole else labels.dtype
        raise InputError(f"`{name}` must hold integers from 0 to {MAX_LABEL}, not {found}.")
    return labels
