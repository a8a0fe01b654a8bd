"""The structures of a set of masks, where there is no model to list them."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.mask_sources import (
    only_segmentation,
    read_labels,
    structure_files,
    values_in,
)
from holistic_consistency.images.reading import name_without_extensions
from holistic_consistency.images.structure import Structure, named_like


def structures_of(paths: Iterable[Path]) -> tuple[Structure, ...]:
    """By the masks' own names, or else by their label values. Unreadable masks are passed over."""
    named: list[Structure] = []
    seen: set[tuple[str, int | None]] = set()
    plain: dict[int, Path] = {}
    renumbered = None
    for path in paths:
        with contextlib.suppress(InputError):
            names, values = _contents(path)
            plain |= dict.fromkeys(values, path)
            for name, value in (pair for pair in names if pair not in seen):
                seen.add((name, value))
                if not (structure := named_like(name, named)):
                    taken = {other.value for other in named}
                    free = value if value and value not in taken else max(taken, default=0) + 1
                    named.append(structure := Structure.of_label(name, free))
                renumbered = path if structure.value != value else renumbered
    if plain and renumbered and len({*plain, *(s.value for s in named)}) + len(named) > 2:
        raise InputError(
            f"{plain[min(plain)]} numbers its structures and {renumbered} names them, so they "
            "can't be paired. Put a dataset.json that lists the labels in the members' folder."
        )
    unnamed = plain.keys() - {structure.value for structure in named}
    found = [*named, *(Structure.of_label(f"label {value}", value) for value in unnamed)]
    return tuple(sorted(found, key=lambda structure: structure.value))


def _contents(path: Path) -> tuple[list[tuple[str, int | None]], set[int]]:
    """The names, with their values if they have any, and the values that have no name."""
    if path.is_dir():
        if not (file := only_segmentation(path)):
            return [(name_without_extensions(file), None) for file in structure_files(path)], set()
        path = file
    image, segments = read_labels(path)
    if segments:
        return [(segment.name, segment.value) for segment in segments], set()
    values = values_in(image.voxels)
    # One program writes white where another writes 1.
    return [], {1} if values == {255} else values
