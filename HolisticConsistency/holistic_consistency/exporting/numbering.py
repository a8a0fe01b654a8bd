"""One label value for each structure, across all the cases of an export."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.mask import Mask, label_dtype
from holistic_consistency.images.structure import Structure, comparable_name


class Numbering:
    """Keeps the model's values, unless two names claim one, as segments that reviewers add can.

    With `consecutive` the values run from 1 with no gap, which nnU-Net demands.
    """

    def __init__(self, lists: Iterable[Sequence[Structure]], *, consecutive: bool) -> None:
        by_name: dict[str, Structure] = {}
        for structures in dict.fromkeys(tuple(structures) for structures in lists):
            for structure in structures:
                by_name.setdefault(comparable_name(structure.name), structure)
        largest = max((max(structure.labels) for structure in by_name.values()), default=0)
        taken = set()
        for name, structure in by_name.items():
            if structure.value in taken:
                largest += 1
                by_name[name] = replace(structure, labels=(largest,), value=largest)
            taken.add(by_name[name].value)
        values = sorted(taken)
        new = dict(zip(values, range(1, len(values) + 1) if consecutive else values, strict=True))
        self._by_name = {
            name: replace(
                structure,
                labels=tuple(new[label] for label in structure.labels if label in new),
                value=new[structure.value],
            )
            for name, structure in by_name.items()
        }
        self.structures = tuple(self._by_name.values())

    def renumbered(self, mask: Mask) -> Mask:
        structures = tuple(self._by_name[comparable_name(item.name)] for item in mask.structures)
        layers = np.zeros(mask.layers.shape, label_dtype(structures))
        for number, layer in enumerate(mask.layers):
            table = np.zeros(int(layer.max()) + 1, layers.dtype)
            for old, new, place in zip(mask.structures, structures, mask.layer_of, strict=True):
                if place == number and old.value < len(table):
                    table[old.value] = new.value
            layers[number] = table[layer]
        return Mask(structures, layers, mask.layer_of)


def flattened(mask: Mask) -> np.ndarray:
    """One label map, unless that would change a structure."""
    labels = mask.to_labels()
    if len(mask.layers) > 1:
        again = Mask.from_labels(labels, mask.structures)
        changed = [
            structure.name
            for index, structure in enumerate(mask.structures)
            if not np.array_equal(mask.binary(index), again.binary(index))
        ]
        if changed:
            raise InputError(
                f"Its structures overlap in a way that one label map can't hold "
                f"({', '.join(changed)}). Export it with --format seg.nrrd."
            )
    return labels
