"""Everything that one member's training needs in order to go on from where it was."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from holistic_consistency.errors import StorageError
from holistic_consistency.results.files import FORMAT, atomic_write, check_format

SECONDS_BETWEEN_SAVES = 60


class Checkpoint:
    """Each of the `parts` has `state_dict` and `load_state_dict`."""

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self._path, self._parts, self._saved_at = path, parts, time.monotonic()

    def restore(self) -> int:
        """The number of steps that were done."""
        if not self._path.exists():
            return 0
        try:
            content = torch.load(self._path, map_location="cpu", weights_only=True)
            check_format(self._path, content["format"])
            for name, part in self._parts.items():
                # The gradient scaler has no state on a device that needs none.
                if content[name]:
                    part.load_state_dict(content[name])
            return int(content["step"])
        except StorageError:
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise StorageError(
                f"{self._path} is damaged. Remove it, and that member starts again."
            ) from error

    def save_if_due(self, step: int) -> None:
        if time.monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES:
            return
        states = {name: part.state_dict() for name, part in self._parts.items()}
        with atomic_write(self._path) as temporary, temporary.open("wb") as file:
            torch.save({"format": FORMAT, "step": step, **states}, file)
        self._saved_at = time.monotonic()
