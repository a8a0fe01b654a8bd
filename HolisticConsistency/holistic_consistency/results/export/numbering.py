"""One label value for each structure, across all the cases of an export."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.mask import Mask, label_dtype
from holistic_consistency.images.structure import Structure, named_like

_Key = tuple[tuple[str, tuple[int, ...], int], ...]


class Numbering:
    """A structure is known by its name. It keeps its model's value, unless another has that.

    `earlier` are those of masks that were exported before, whose values stand. With `consecutive`
    the others follow with no gap, which nnU-Net demands.
    """

    def __init__(
        self,
        lists: Iterable[Sequence[Structure]],
        earlier: Sequence[Structure] = (),
        *,
        consecutive: bool,
    ) -> None:
        known = list(earlier)
        distinct = {_key(structures): structures for structures in lists}
        places = {key: _places(structures, known) for key, structures in distinct.items()}
        values = _values(known, len(earlier), consecutive=consecutive)
        labels = [set(s.labels) for s in earlier] + [{value} for value in values[len(earlier) :]]
        colors: dict[int, str] = {}
        self._renumbered: dict[_Key, tuple[Structure, ...]] = {}
        for key, structures in distinct.items():
            # A region's labels are those of the structures in it, in its own model.
            new = {s.value: values[n] for s, n in zip(structures, places[key], strict=True)}
            renumbered = []
            for structure, n in zip(structures, places[key], strict=True):
                own = tuple(new[label] for label in structure.labels if label in new)
                labels[n].update(own)
                color = colors.setdefault(n, structure.color)
                renumbered.append(Structure(known[n].name, own, values[n], color))
            self._renumbered[key] = tuple(renumbered)
        self.labels = {s.name: sorted(own) for s, own in zip(known, labels, strict=True)}

    def renumbered(self, mask: Mask) -> Mask:
        """A copy with the export's labels and names. Raises InputError for unlisted structures."""
        structures = self._renumbered.get(_key(mask.structures))
        if structures is None:
            raise InputError("It was scored again during the export. Export it again.")
        layers = np.zeros(mask.layers.shape, label_dtype(structures))
        for number, layer in enumerate(mask.layers):
            table = np.zeros(int(layer.max()) + 1, layers.dtype)
            for old, new, place in zip(mask.structures, structures, mask.layer_of, strict=True):
                if place == number and old.value < len(table):
                    table[old.value] = new.value
            layers[number] = table[layer]
        return Mask(structures, layers, mask.layer_of)


def structures_from(labels: Mapping[str, Sequence[int]]) -> list[Structure]:
    """A region's value is the label that no structure in it has. It is listed before those."""
    left = {name: own for name, own in labels.items() if own}
    found: list[Structure] = []
    taken: set[int] = set()
    while left:
        # The innermost first, and among those the last, since the list is turned round.
        name = min(reversed(left), key=lambda name: len(set(left[name]) - taken))
        own = left.pop(name)
        value = min(set(own) - taken or own)
        taken.add(value)
        found.append(replace(Structure.of_label(name, value), labels=tuple(own)))
    return found[::-1]


def _key(structures: Sequence[Structure]) -> _Key:
    return tuple((s.name, tuple(s.labels), s.value) for s in structures)


def _places(structures: Sequence[Structure], known: list[Structure]) -> list[int]:
    """Where each is in `known`, to which new ones are added. No two share a place."""
    names = {structure.name for structure in structures}
    free = [other for other in known if other.name not in names]
    place_of = {other.name: n for n, other in enumerate(known)}
    places = []
    for structure in structures:
        if structure.name in place_of:
            places.append(place_of[structure.name])
        elif match := named_like(structure.name, free):
            free.remove(match)
            places.append(place_of[match.name])
        else:
            places.append(len(known))
            known.append(structure)
    return places


def _values(known: Sequence[Structure], fixed: int, *, consecutive: bool) -> list[int]:
    """The first `fixed` stay as they are."""
    values = [structure.value for structure in known[:fixed]]
    spare = itertools.count(1 + max((structure.value for structure in known), default=0))
    for structure in known[fixed:]:
        values.append(next(spare) if structure.value in values else structure.value)
    if consecutive:
        order = sorted(values[fixed:])
        values[fixed:] = [fixed + 1 + order.index(value) for value in values[fixed:]]
    return values


def flattened(mask: Mask) -> np.ndarray:
    """One label map, [k, j, i]. Raises InputError if that would change a structure."""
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
