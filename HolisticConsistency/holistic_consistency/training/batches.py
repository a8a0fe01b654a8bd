"""An endless stream of training batches that can be put down and taken up again."""

import json
from collections.abc import Sequence

import numpy as np
import torch

from holistic_consistency.models.preprocessing import Preprocessing
from holistic_consistency.training.examples import Example
from holistic_consistency.training.patches import Patch, draw_patch
from holistic_consistency.training.pictures import draw_picture


class Batches:
    """Cases take equal turns."""

    def __init__(
        self, examples: Sequence[Example], steps: Preprocessing, size: int, seed: int
    ) -> None:
        self._examples, self._steps, self._size = examples, steps, size
        self._random = np.random.default_rng(seed)
        self._waiting: list[int] = []

    def draw(self) -> Patch:
        """[batch, channel, ...] voxels with [batch, ...] classes."""
        voxels, classes = zip(*(self._draw_one() for _ in range(self._size)), strict=True)
        return torch.stack(voxels), torch.stack(classes)

    def state_dict(self) -> dict[str, str]:
        # As text, because the generator's 128-bit numbers are no tensors.
        return {"json": json.dumps([self._random.bit_generator.state, self._waiting])}

    def load_state_dict(self, state: dict[str, str]) -> None:
        self._random.bit_generator.state, self._waiting = json.loads(state["json"])

    def _draw_one(self) -> Patch:
        if not self._waiting:
            self._waiting = self._random.permutation(len(self._examples)).tolist()[::-1]
        draw = draw_picture if self._steps.resize else draw_patch
        return draw(self._examples[self._waiting.pop()], self._steps, self._random)
