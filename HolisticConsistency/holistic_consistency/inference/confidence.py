"""What comes from probabilities, gathered slab by slab on the scan's grid."""

from dataclasses import replace

import numpy as np
import torch

from holistic_consistency.images.mask import Mask
from holistic_consistency.inference.prepared_scan import PreparedScan
from holistic_consistency.models.labelling import Labelling
from holistic_consistency.scoring import baselines, heatmaps


def doubt_map(mask: Mask, scan: PreparedScan, mean_probabilities: torch.Tensor) -> np.ndarray:
    # The empty margin that the networks never saw is certain background.
    doubt = np.where(mask.layers.any(axis=0), np.uint8(255), np.uint8(0))
    seen, seen_mask = scan.seen_part(doubt), replace(mask, layers=scan.seen_part(mask.layers))
    for rows, slab in scan.slabs_on_scan_grid(mean_probabilities):
        seen[rows] = heatmaps.doubt(seen_mask.cropped((rows,)), slab.cpu().numpy())
    return doubt


def soft_dice_confidence(
    mask: Mask, scan: PreparedScan, logits: torch.Tensor, labelling: Labelling
) -> np.ndarray:
    """One value for each structure."""
    seen_mask = replace(mask, layers=scan.seen_part(mask.layers))
    in_mask, everywhere = np.zeros((2, len(mask.structures)))
    for rows, slab in scan.slabs_on_scan_grid(logits):
        part = seen_mask.cropped((rows,))
        part = replace(part, layers=np.ascontiguousarray(part.layers))
        probabilities = labelling.probabilities(slab, mask.structures).cpu().numpy()
        for index, probability in enumerate(probabilities):
            in_mask[index] += probability[part.binary(index)].sum()
            everywhere[index] += probability.sum()
    return baselines.soft_dice(in_mask, everywhere, mask.sizes())
