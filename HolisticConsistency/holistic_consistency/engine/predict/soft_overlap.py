"""What the models' probabilities say of a mask, gathered block by block on the scan's grid."""

from collections.abc import Sequence

import numpy as np
import torch

from holistic_consistency.engine.predict.blocks import Block
from holistic_consistency.engine.predict.ensemble import Confidence
from holistic_consistency.engine.predict.means import MeanLogits, MeanProbabilities
from holistic_consistency.engine.predict.prepared_scan import PreparedScan
from holistic_consistency.images.mask import Mask
from holistic_consistency.models.model import Labelling, binary_entropy
from holistic_consistency.results.case import ConfidenceMap
from holistic_consistency.scoring import other_scores
from holistic_consistency.scoring.consistency import Overlap
from holistic_consistency.scoring.other_scores import LEVELS


class SoftOverlap:
    """Holds a mask and its structures' `sizes`, to be compared with probabilities."""

    def __init__(
        self, mask: Mask, sizes: np.ndarray, scan: PreparedScan, labelling: Labelling
    ) -> None:
        self._mask, self._sizes, self._scan, self._labelling = mask, sizes, scan, labelling
        self._seen = scan.seen_part(mask.layers)
        self._index_of = {
            labelling.structures.index(structure): index
            for index, structure in enumerate(mask.structures)
        }

    def confidence(
        self, logits: MeanLogits, probabilities: MeanProbabilities, *, with_maps: bool
    ) -> Confidence:
        """`with_maps` adds the confidence and entropy maps, in float32 on the scan's grid."""
        seen_part, shape = self._scan.seen_part, self._mask.shape
        # Where no block has any structure, and in the margin that was cropped, background is sure.
        doubt = np.asarray(self._mask.layers.any(axis=0)).view(np.uint8)
        maps: dict[ConfidenceMap, np.ndarray] = {}
        if with_maps:
            maps = {"confidence": 1 - doubt.astype(np.float32), "entropy": np.zeros(shape, "f")}
        doubt *= 255
        counts = np.zeros((2, len(LEVELS), len(self._sizes)), np.int64)
        for block, rows, shares in probabilities:
            if with_maps:
                seen_part(maps["entropy"])[block.box] = probabilities.entropy_in(block).cpu()
            indices, shares = self._chosen(rows, shares)
            if not indices:
                continue
            layers, inside = self._inside(block, indices, shares)
            counts[..., indices] += _count_levels(shares, inside)
            against = self._improbability(layers, indices, shares, inside).clamp_(0, 1)
            if with_maps:
                seen_part(maps["confidence"])[block.box] = (1 - against).cpu()
            seen_part(doubt)[block.box] = against.mul_(255).round_().byte().cpu().numpy()
        return Confidence(doubt, Overlap(self._sizes, *counts), *self._baselines(logits), maps)

    def _baselines(self, mean: MeanLogits) -> tuple[np.ndarray, np.ndarray]:
        """For each structure, Soft Dice Confidence, and the mean entropy on the model's grid."""
        sums = np.zeros((3, len(self._sizes)))
        for logits in mean:
            block, probabilities = logits.block, self._labelling.probabilities
            indices, own = self._chosen(
                *probabilities(logits.values[:, *block.own], logits.channels)
            )
            if indices:
                fine = probabilities(block.on_scan_grid(logits.values), logits.channels)
                shares = self._chosen(*fine)[1]
                inside = self._inside(block, indices, shares)[1]
                parts = (inside.mul_(shares), shares, binary_entropy(own))
                sums[:, indices] += torch.stack([_totals(part) for part in parts]).cpu().numpy()
        in_mask, everywhere, entropy = sums
        soft_dice = other_scores.soft_dice(in_mask, everywhere, self._sizes)
        return soft_dice, entropy / self._scan.voxels[0].numel()

    def _chosen(self, rows: Sequence[int], shares: torch.Tensor) -> tuple[list[int], torch.Tensor]:
        """Those of the model's structures that the mask is scored for, with their places in it."""
        places = [place for place, row in enumerate(rows) if row in self._index_of]
        indices = [self._index_of[rows[place]] for place in places]
        return indices, shares if len(places) == len(rows) else shares[places]

    def _inside(
        self, block: Block, indices: Sequence[int], like: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The mask's layers, and for each structure 1 inside it. Floats add far faster."""
        layers = torch.from_numpy(self._seen[:, *block.box].astype(np.float32, order="C"))
        layers, inside = layers.to(like.device), torch.empty_like(like)
        for row, index in zip(inside, indices, strict=True):
            layer, structure = self._mask.layer_of[index], self._mask.structures[index]
            torch.eq(layers[layer], structure.value, out=row)
        return layers, inside

    def _improbability(
        self,
        layers: torch.Tensor,
        indices: Sequence[int],
        shares: torch.Tensor,
        inside: torch.Tensor,
    ) -> torch.Tensor:
        """One minus the probability of the mask's label. Of several layers, the worst counts."""
        anything, own = torch.zeros_like(layers), torch.zeros_like(layers)
        for index, share, row in zip(indices, shares, inside, strict=True):
            anything[self._mask.layer_of[index]].add_(share)
            own[self._mask.layer_of[index]].addcmul_(share, row)
        return anything.lerp_(1 - own, layers.clamp(max=1)).amax(dim=0)


def _count_levels(shares: torch.Tensor, inside: torch.Tensor) -> np.ndarray:
    """Voxels above each level, then those of them in the mask, as [2, level, structure]."""
    above, counts = torch.empty_like(shares), []
    for level in LEVELS:
        torch.gt(shares, level, out=above)
        counts += [_totals(above), _totals(above.mul_(inside))]
    return torch.stack(counts).long().view(len(LEVELS), 2, -1).transpose(0, 1).cpu().numpy()


def _totals(values: torch.Tensor) -> torch.Tensor:
    return values.flatten(1).sum(dim=1)
