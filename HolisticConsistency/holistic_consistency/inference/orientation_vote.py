"""What one scan says of the order in which a model's training scans were stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from holistic_consistency.errors import ModelError
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation_codes import ORIENTATIONS, other_side
from holistic_consistency.inference.devices import Device
from holistic_consistency.inference.orientation_trial import agreements, are_alike
from holistic_consistency.inference.plausibility import side_pairs, sides_found
from holistic_consistency.inference.preparation import ensemble_labels
from holistic_consistency.inference.progress import Progress, silent
from holistic_consistency.models.model import Model
from holistic_consistency.models.nnunet import NnunetModel

# A network that is less sure than this in every orientation has recognised nothing.
_MIN_AGREEMENT = 0.85
# An orientation is ruled out if its disagreement is so many times the best one's.
_CLEARLY_WORSE = 1.75
_LEAST_DISAGREEMENT = 0.01
# The slab in which left and right structures are looked for first.
_SLAB_MM = 200


class AmbiguousSideError(ModelError):
    """The model has left and right structures, and might swap them."""


def vote_of(
    scan: Image, stored: str, model: Model, device: Device, progress: Progress
) -> list[str]:
    """The orientations that suit the model, the likeliest first. Empty if the scan can't tell.

    `scan` has been turned to RAS from `stored`, so that its storage order sways nothing.
    """
    if isinstance(model, NnunetModel) and model.first_stage:
        model = model.first_stage.model
    steps = model.preprocessing
    found = agreements(scan, model, device, lambda done: progress(done, "Finding the orientation"))
    contenders = _contenders(found)
    best = contenders[0] if contenders else stored
    twins = [best, other_side(best)]
    is_clear = bool(contenders) and all(
        any(are_alike(scan, steps, code, twin) for twin in twins) for code in contenders
    )
    if not is_clear:
        twins = [stored, other_side(stored)]
    if has_sides(model) and not are_alike(scan, steps, *twins):
        right = _sides_right(scan, model, device, twins)
        sided = [code for code in twins if right[code]]
        if not is_clear:
            # As it is stored, the scan gets its sides right or has none to swap.
            if right[stored] is not False:
                return []
            sided = [code for code in sided if code in contenders]
        if not sided:
            raise AmbiguousSideError(
                f"The model {model.name} has left and right structures, but neither its files nor "
                "the scans show which side is which, so it might swap them. Score a scan that "
                "shows both of a pair, or name its training scans' order with --orientation."
            )
        if len(sided) == 1:
            contenders = [code for code in ORIENTATIONS if are_alike(scan, steps, code, sided[0])]
    elif not is_clear:
        return []
    # With only the side open, a fixed rule gives every user the same mask. With more open, as
    # after training with every flip, a user's scans are the best hint at the training scans.
    hint = stored if len(contenders) > 2 else None
    return sorted(contenders, key=lambda code: (code != hint, ORIENTATIONS.index(code)))


def has_sides(model: Model) -> bool:
    return bool(side_pairs(structure.name for structure in model.labelling.structures))


def _contenders(found: Mapping[str, tuple[float, int]]) -> list[str]:
    """Those that aren't clearly worse than the best, which comes first."""
    ranked = sorted(found, key=lambda code: -found[code][0])
    agreement, drawn = found[ranked[0]]
    if agreement < _MIN_AGREEMENT:
        return []
    limit = _CLEARLY_WORSE * max(1 - agreement, _LEAST_DISAGREEMENT)
    return [
        code
        for code in ranked
        # Being sure of one easy blob doesn't beat being fairly sure of much more.
        if 1 - found[code][0] < limit
        or (found[code][0] >= _MIN_AGREEMENT and found[code][1] > 2 * drawn)
    ]


def _sides_right(
    scan: Image, model: Model, device: Device, codes: Sequence[str]
) -> dict[str, bool | None]:
    """For each: whether most left structures come out on the patient's left.

    None where no structure of a pair is drawn.
    """
    depth = scan.grid.shape[0]
    margin = max(0, depth - round(_SLAB_MM / scan.grid.spacing[0])) // 2
    for cut in dict.fromkeys([margin, 0]):
        box = (slice(cut, depth - cut), *(slice(0, size) for size in scan.grid.shape[1:]))
        part = replace(scan, voxels=scan.voxels[:, *box], grid=scan.grid.cropped(box))
        found = {code: _has_sides_right(part, model, device, code) for code in codes}
        if any(found.values()):
            break
    return found


def _has_sides_right(scan: Image, model: Model, device: Device, code: str) -> bool | None:
    steps, structures = replace(model.preprocessing, orientation=code), model.labelling.structures
    one = replace(model, networks=model.networks[:1], preprocessing=steps)
    labels = ensemble_labels(scan, one, device, silent, mirror=False)
    paired = {name for pair in side_pairs(s.name for s in structures) for name in pair}
    if not np.isin(labels, [n for s in structures if s.name in paired for n in s.labels]).any():
        return None
    sides = sides_found(Mask.from_labels(labels, structures), scan.grid)
    return sum(sides.values()) > 2 / 3 * len(sides)
