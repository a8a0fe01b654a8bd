"""What the user chooses for `train-nnunet`. The command line imports this, so it needs no torch."""

from dataclasses import dataclass

from holistic_consistency.errors import InputError
from holistic_consistency.training.options import TrainingOptions


@dataclass(frozen=True, kw_only=True)
class NnunetOptions:
    """None leaves a number to the trainer, and `python` to the one that is running."""

    members: int = 5
    seed: int = 0
    configuration: str = "3d_fullres"
    plans: str = "nnUNetPlans"
    trainer: str = "nnUNetTrainer"
    epochs: int | None = None
    steps_per_epoch: int | None = None
    device: str = "auto"
    python: str | None = None

    def __post_init__(self) -> None:
        # The same limits hold for every member's seed as for those of `train`.
        for seed in (self.seed, self.seed + self.members - 1):
            TrainingOptions(members=self.members, seed=seed, device=self.device)
        for option, count in (("epochs", self.epochs), ("steps per epoch", self.steps_per_epoch)):
            if count is not None and count < 1:
                raise InputError(f"The number of {option} must be 1 or more, not {count}.")
        if not self.trainer.isidentifier():
            raise InputError(f"The trainer must be the name of a class, not {self.trainer!r}.")
