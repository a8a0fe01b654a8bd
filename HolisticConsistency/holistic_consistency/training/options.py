"""What the user chooses for a training. The command line imports this, so it needs no torch."""

from dataclasses import dataclass

from holistic_consistency.errors import InputError
from holistic_consistency.images.orientation import checked_orientation
from holistic_consistency.inference.settings import DEVICES

_MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The options of `train`, under the same names. Member n gets the seed `seed + n`."""

    members: int = 3
    steps: int = 2000
    batch_size: int = 2
    seed: int = 0
    device: str = "auto"
    orientation: str = "RAS"
    mirror: bool = False
    ct: bool = False
    structures: tuple[str, ...] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "orientation", checked_orientation(self.orientation))
        counts = {
            "number of members": self.members,
            "number of steps": self.steps,
            "batch size": self.batch_size,
        }
        for option, count in counts.items():
            if count < 1:
                raise InputError(f"The {option} must be 1 or more, not {count}.")
        if not 0 <= self.seed <= _MAX_SEED:
            raise InputError(f"The seed must be from 0 to {_MAX_SEED}, not {self.seed}.")
        if self.device not in DEVICES:
            raise InputError(
                f"The device must be one of {', '.join(DEVICES)}, not {self.device!r}."
            )
