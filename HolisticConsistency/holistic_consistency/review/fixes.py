"""What a finding's fix would change in the mask as it is now."""

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.finding import Finding
from holistic_consistency.scoring.live_mask import Change, EditedMask

_EDITED = "The mask has been edited there, so this fix no longer fits. Correct it by hand, or undo."
_UNFIT = "This fix does not fit the mask. Correct it by hand."


def fix_title(finding: Finding) -> str | None:
    """Such as "Swap kidney_left and kidney_right". None if it has no fix."""
    if finding.fix is None:
        return None
    if finding.fix.action == "swap":
        return f"Swap {finding.structure} and {finding.fix.other}"
    return f"Remove this piece of {finding.structure}"


def fix_changes(finding: Finding, edited: EditedMask) -> list[Change]:
    """Never empty. Raises InputError if it has no fix, or edits have outdated it.

    A swap takes along the edits that were made outside the finding's box.
    """
    if finding.fix is None:
        raise InputError("This finding has no fix. Correct the mask by hand.")
    if (own := edited.index_of(finding.structure)) is None:
        raise InputError(_UNFIT)
    if edited.differs(own, finding.slices):
        raise InputError(_EDITED)
    if finding.fix.action == "swap":
        return _swap(edited, own, edited.index_of(finding.fix.other))
    return _remove(edited, own, finding)


def _swap(edited: EditedMask, first: int, second: int | None) -> list[Change]:
    mask = edited.mask
    if second is None or not (boxes := list(filter(None, map(mask.box_of, (first, second))))):
        raise InputError(_UNFIT)
    box = sets.enclosing(boxes)
    in_first = mask.inside(first, box)
    differs = in_first != mask.inside(second, box)
    if not differs.any():
        raise InputError(_UNFIT)
    voxels, was_first = sets.voxels_where(differs, box, edited.shape), in_first[differs]
    return [Change(first, voxels, ~was_first), Change(second, voxels, was_first)]


def _remove(edited: EditedMask, structure: int, finding: Finding) -> list[Change]:
    # Imported here because opening Slicer's module must not load it.
    from scipy import ndimage

    whole, point = sets.whole(edited.shape), finding.point
    box = finding.slices and sets.common(finding.slices, whole)
    if not (box and point and sets.meet(box, tuple(slice(at, at + 1) for at in point))):
        raise InputError(_UNFIT)
    # A stroke just outside the box can have joined the piece to the rest.
    around = sets.grown(box, (1, 1, 1), whole)
    if edited.differs(structure, around):
        raise InputError(_EDITED)
    pieces, _ = ndimage.label(edited.mask.inside(structure, around), np.ones((3, 3, 3)))
    number = pieces[tuple(at - part.start for at, part in zip(point, around, strict=True))]
    piece = pieces == number
    if not number or piece.sum() != piece[sets.relative(box, around)].sum():
        raise InputError(_UNFIT)
    voxels = sets.voxels_where(piece, around, edited.shape)
    return [Change(structure, voxels, np.zeros(len(voxels), bool))]
