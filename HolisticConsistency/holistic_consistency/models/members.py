"""Choosing some of an ensemble's models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from holistic_consistency.core.errors import ModelError
from holistic_consistency.models.limits import check_members

Item = TypeVar("Item")


def chosen_members(
    available: Mapping[str, Item], names: Sequence[str] | None, model: Path
) -> dict[str, Item]:
    """Those named, in the order given; all of them if none is."""
    check_members(len(names or available), model)
    for name in names or ():
        if name not in available:
            raise ModelError(
                f"The model in {model} has no member {name!r}. Choose from {', '.join(available)}."
            )
    return {name: available[name] for name in names or available}
