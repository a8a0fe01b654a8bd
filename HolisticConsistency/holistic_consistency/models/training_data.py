"""What is known of the scans that a model was trained on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingData:
    """Sizes are medians in millimetres, in any order of axes. None is unknown."""

    spacing: tuple[float, ...] | None = None
    field_of_view: tuple[float, ...] | None = None
    cases: frozenset[str] = frozenset()
