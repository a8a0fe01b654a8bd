"""A copy of the mask in an editor, which finds what has changed since it last looked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box, bounding_box
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring import voxel_sets as sets

_NO_BOX = (slice(0, 0),) * 3


@dataclass(frozen=True, eq=False)
class Layer:
    """A label map that fills `box`. `values` gives the value of each structure, by its index."""

    labels: np.ndarray
    box: Box
    values: Mapping[int, int]


@dataclass(frozen=True, eq=False)
class Change:
    """Voxels that joined a structure, where `added` is true, or left it."""

    structure: int
    voxels: np.ndarray
    added: np.ndarray


def layers_of(mask: Mask) -> list[Layer]:
    places = list(enumerate(zip(mask.structures, mask.layer_of, strict=True)))
    return [
        Layer(labels, sets.whole(mask.shape), {n: s.value for n, (s, at) in places if at == number})
        for number, labels in enumerate(mask.layers)
    ]


class LiveMask:
    """An editor crops, splits, renumbers and replaces its layers at will. Only voxels count."""

    def __init__(self, mask: Mask) -> None:
        self.shape = mask.shape
        # Here each array fills the grid, and is zero outside its layer's box.
        self._layers = [Layer(one.labels.copy(), one.box, one.values) for one in layers_of(mask)]

    def inside(self, structure: int, box: Box) -> np.ndarray:
        for layer in self._layers:
            if structure in layer.values:
                return layer.labels[box] == layer.values[structure]
        return np.zeros(sets.shape_of(box), bool)

    def box_of(self, structure: int) -> Box | None:
        for layer in self._layers:
            if structure in layer.values:
                return _box_of_value(layer.labels[layer.box], layer.box, layer.values[structure])
        return None

    def holders(self, voxels: np.ndarray) -> dict[int, np.ndarray]:
        """For each structure that has any of the voxels, which of them it has."""
        found: dict[int, np.ndarray] = {}
        for layer in self._layers:
            labels = layer.labels.reshape(-1)[voxels]
            present = _values_in(labels)
            found |= {n: labels == value for n, value in layer.values.items() if value in present}
        return found

    def update(self, layers: Sequence[Layer]) -> list[Change]:
        pairs = [(old, new, _differing_box(old, new)) for old, new in self._paired(layers)]
        suspects: dict[int, list[Box]] = {}
        for old, new, box in pairs:
            for structure, where in _suspects(old, new, box):
                suspects.setdefault(structure, []).append(where)
        boxes = {structure: sets.enclosing(found) for structure, found in suspects.items()}
        before = {structure: self.inside(structure, box) for structure, box in boxes.items()}

        self._layers = []
        for old, new, box in pairs:
            if new.values:
                labels = old.labels.astype(np.result_type(old.labels, new.labels), copy=False)
                if box:
                    labels[box] = _part(new, box)
                self._layers.append(Layer(labels, new.box, new.values))

        changes = []
        for structure, box in boxes.items():
            now = self.inside(structure, box)
            differs = now != before[structure]
            if differs.any():
                voxels = sets.voxels_where(differs, box, self.shape)
                changes.append(Change(structure, voxels, now[differs]))
        return changes

    def _paired(self, layers: Sequence[Layer]) -> list[tuple[Layer, Layer]]:
        """Each new layer with the old one that is most like it, or with an empty one."""
        unpaired, pairs = list(self._layers), []
        for new in sorted(layers, key=lambda layer: -len(layer.values)):
            likeness = [len(old.values.items() & new.values.items()) for old in unpaired]
            if any(likeness):
                pairs.append((unpaired.pop(int(np.argmax(likeness))), new))
            else:
                pairs.append((Layer(np.zeros(self.shape, np.uint8), _NO_BOX, {}), new))
        nothing = Layer(np.zeros((0, 0, 0), np.uint8), _NO_BOX, {})
        return pairs + [(old, nothing) for old in unpaired]


def _part(layer: Layer, box: Box) -> np.ndarray:
    shared = sets.common(layer.box, box)
    if shared == box:
        return layer.labels[sets.relative(box, layer.box)]
    part = np.zeros(sets.shape_of(box), layer.labels.dtype)
    if shared:
        part[sets.relative(shared, box)] = layer.labels[sets.relative(shared, layer.box)]
    return part


def _differing_box(old: Layer, new: Layer) -> Box | None:
    used = [layer.box for layer in (old, new) if min(sets.shape_of(layer.box)) > 0]
    if not used:
        return None
    extent, found = sets.enclosing(used), []
    # One slice at a time stays in the processor's cache.
    for k in range(extent[0].start, extent[0].stop):
        plane = (slice(k, k + 1), *extent[1:])
        differs = old.labels[plane] != _part(new, plane)
        if differs.any():
            found.append(_placed(differs, plane))
    return sets.enclosing(found) if found else None


def _suspects(old: Layer, new: Layer, box: Box | None) -> list[tuple[int, Box]]:
    """The structures that may have changed, each with a box that holds the change."""
    kept = old.values.items() & new.values.items()
    suspects = []
    if box and kept:
        before, after = old.labels[box], _part(new, box)
        differs = before != after
        touched = _values_in(before[differs]) | _values_in(after[differs])
        suspects += [(structure, box) for structure, value in kept if value in touched]
    for layer, labels in ((old, old.labels[old.box]), (new, new.labels)):
        for structure, value in layer.values.items() - kept:
            if where := _box_of_value(labels, layer.box, value):
                suspects.append((structure, where))
    return suspects


def _box_of_value(labels: np.ndarray, box: Box, value: int) -> Box | None:
    used = [k for k, plane in enumerate(labels) if (plane == value).any()]
    if not used:
        return None
    slab = slice(box[0].start + used[0], box[0].start + used[-1] + 1)
    return _placed(labels[used[0] : used[-1] + 1] == value, (slab, *box[1:]))


def _placed(present: np.ndarray, box: Box) -> Box:
    pairs = zip(bounding_box(present) or _NO_BOX, box, strict=True)
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in pairs)


def _values_in(labels: np.ndarray) -> set[int]:
    """Neighbours mostly have one value, so only the first of each run is looked at."""
    firsts = np.concatenate([labels[:1], labels[1:][labels[1:] != labels[:-1]]])
    return set(np.unique(firsts).tolist())
