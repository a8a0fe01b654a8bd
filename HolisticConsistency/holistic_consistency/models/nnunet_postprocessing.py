"""nnU-Net's postprocessing.json. The pickle beside it could run code, and is never opened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from holistic_consistency.errors import ModelError
from holistic_consistency.images.grid import bounding_box
from holistic_consistency.models.archive import Place, children, read_json

_KEEP_LARGEST = "remove_all_but_largest_component_from_segmentation"


@dataclass(frozen=True)
class Postprocessing:
    """In turn, each group of labels keeps only its largest connected part."""

    groups: tuple[tuple[int, ...], ...] = ()
    file: Place | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Place, folds: Sequence[str]) -> "Postprocessing":
        """That of these very folds, or else that found on the most folds."""
        own = "crossval_results_folds_" + "_".join(folds)
        results = [p for p in children(folder) if p.name.startswith("crossval_results_folds_")]
        for place in (folder, *sorted(results, key=lambda p: (p.name != own, -len(p.name)))):
            if (file := place / "postprocessing.json").is_file():
                return cls(_groups_in(file), file)
            if (place / "postprocessing.pkl").is_file():
                warning = (
                    "The model's postprocessing was not applied: its postprocessing.pkl could run "
                    "code, and the postprocessing.json that nnU-Net writes beside it is missing."
                )
                return cls(warnings=(warning,))
        return cls()

    def apply(self, labels: np.ndarray) -> None:
        """In place. As in nnU-Net, corners connect, and parts that tie for largest all stay."""
        for group in self.groups:
            inside = np.isin(labels, group)
            if box := bounding_box(inside):
                parts, _ = ndimage.label(inside[box], np.ones((3, 3, 3)))
                sizes = np.bincount(parts[inside[box]])
                labels[box][inside[box] & (sizes < sizes.max())[parts]] = 0


def _groups_in(file: Place) -> tuple[tuple[int, ...], ...]:
    content, groups = read_json(file), []
    try:
        steps = zip(content["postprocessing_fns"], content["postprocessing_kwargs"], strict=True)
        for name, options in steps:
            if name != _KEEP_LARGEST or options.get("background_label"):
                raise ModelError(
                    f"{file} names the step {name}, which is not nnU-Net's own. "
                    "Remove that file to score the model without postprocessing."
                )
            labels = np.hstack([*np.atleast_1d(np.array(options["labels_or_regions"], object))])
            groups.append(tuple(int(label) for label in labels))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ModelError(
            f"{file} lacks what nnU-Net writes ({error}). Copy it again, or remove it to score "
            "the model without postprocessing."
        ) from error
    return tuple(groups)
