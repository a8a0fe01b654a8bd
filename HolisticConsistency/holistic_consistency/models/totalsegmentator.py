"""TotalSegmentator's tasks and where it installs their weights, as of its version 2.18."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from holistic_consistency.core.errors import ModelError
from holistic_consistency.images.structure import Structure

if TYPE_CHECKING:
    from holistic_consistency.models.model import Model

_TILE_STEP = 0.8


def _names(text: str) -> tuple[str, ...]:
    """A name that ends in _LR stands for the left and then the right one, and _RL the reverse."""
    sides = {"LR": ("left", "right"), "RL": ("right", "left")}
    names: list[str] = []
    for word in text.split():
        stem, _, end = word.rpartition("_")
        names += [f"{stem}_{side}" for side in sides[end]] if end in sides else [word]
    return tuple(names)


_ABDOMEN = "spleen kidney_RL gallbladder liver stomach pancreas adrenal_gland_RL"
_GUT = "small_bowel duodenum colon urinary_bladder prostate"
_VESSELS = "inferior_vena_cava portal_vein_and_splenic_vein iliac_artery_LR iliac_vena_LR"
_BONES = "humerus_LR scapula_LR clavicula_LR femur_LR hip_LR"
_MUSCLES = "gluteus_maximus_LR gluteus_medius_LR gluteus_minimus_LR autochthon_LR iliopsoas_LR"
_SPINE = (("S", 1), ("L", 5), ("T", 12), ("C", 7))
_CT = {
    "Dataset291_TotalSegmentator_part1_organs_1559subj": _names(
        f"{_ABDOMEN} lung_upper_lobe_left lung_lower_lobe_left lung_upper_lobe_right "
        "lung_middle_lobe_right lung_lower_lobe_right esophagus trachea thyroid_gland "
        f"{_GUT} kidney_cyst_LR"
    ),
    "Dataset292_TotalSegmentator_part2_vertebrae_1532subj": (
        "sacrum",
        *(f"vertebrae_{level}{n}" for level, count in _SPINE for n in range(count, 0, -1)),
    ),
    "Dataset293_TotalSegmentator_part3_cardiac_1559subj": _names(
        "heart aorta pulmonary_vein brachiocephalic_trunk subclavian_artery_RL "
        "common_carotid_artery_RL brachiocephalic_vein_LR atrial_appendage_left "
        f"superior_vena_cava {_VESSELS}"
    ),
    "Dataset294_TotalSegmentator_part4_muscles_1559subj": _names(
        f"{_BONES} spinal_cord {_MUSCLES} brain skull"
    ),
    "Dataset295_TotalSegmentator_part5_ribs_1559subj": (
        *(f"rib_{side}_{n}" for side in ("left", "right") for n in range(1, 13)),
        *_names("sternum costal_cartilages"),
    ),
}
_MR = {
    "Dataset850_TotalSegMRI_part1_organs_1088subj": _names(
        f"{_ABDOMEN} lung_LR esophagus {_GUT} sacrum vertebrae intervertebral_discs spinal_cord "
        f"heart aorta {_VESSELS}"
    ),
    "Dataset851_TotalSegMRI_part2_muscles_1088subj": _names(f"{_BONES} {_MUSCLES} brain"),
}


@dataclass(frozen=True)
class Part:
    """One nnU-Net. Its label n is `structures[n - 1]`; any further label is background."""

    folder: Path
    structures: tuple[Structure, ...]

    def load(self) -> "Model":
        """With TotalSegmentator's tile step, and no mirroring. Raises ModelError."""
        # A run with no model takes its names from this module, and has no torch.
        from holistic_consistency.models.nnunet.loading import load_nnunet

        model = load_nnunet(self.folder, ["0"], bare=True)
        own = [structure.value for structure in model.labelling.structures]
        count = len(self.structures)
        if model.labelling.sigmoid or own[:count] != list(range(1, count + 1)):
            raise ModelError(
                f"{self.folder} has {len(own)} structures, where TotalSegmentator's has {count}. "
                "Delete that dataset's folder, and let TotalSegmentator download it again."
            )
        steps = replace(model.preprocessing, tile_step=_TILE_STEP, mirror_axes=())
        return replace(model, preprocessing=steps)


@dataclass(frozen=True)
class Task:
    """`datasets` gives each part's folder and names. Later parts overwrite earlier ones."""

    spacing: float
    trainer: str
    datasets: dict[str, tuple[str, ...]]

    def installed_parts(self) -> list[Part]:
        """Their labels run on from one part to the next. Raises ModelError if one is missing."""
        parts: list[Part] = []
        for dataset, names in self.datasets.items():
            folder = weights_folder() / dataset / f"{self.trainer}__nnUNetPlans__3d_fullres"
            if not folder.is_dir():
                raise ModelError(
                    f"TotalSegmentator's weights are not at {folder}. Run this task once in "
                    "TotalSegmentator, which downloads them, or set TOTALSEG_WEIGHTS_PATH to the "
                    f"folder that holds {dataset}."
                )
            numbered = enumerate(names, start=1 + sum(len(part.structures) for part in parts))
            parts.append(Part(folder, tuple(Structure.of_label(name, n) for n, name in numbered)))
        return parts


_ALL_CT, _ALL_MR = (sum(parts.values(), ()) for parts in (_CT, _MR))
_FAST_CT, _ANY_MR = "nnUNetTrainer_4000epochs_NoMirroring", "nnUNetTrainer_2000epochs_NoMirroring"
TASKS = {
    "total": Task(1.5, "nnUNetTrainerNoMirroring", _CT),
    "total_fast": Task(3, _FAST_CT, {"Dataset297_TotalSegmentator_total_3mm_1559subj": _ALL_CT}),
    "total_fastest": Task(6, _FAST_CT, {"Dataset298_TotalSegmentator_total_6mm_1559subj": _ALL_CT}),
    "total_mr": Task(1.5, _ANY_MR, _MR),
    "total_mr_fast": Task(3, _ANY_MR, {"Dataset852_TotalSegMRI_total_3mm_1088subj": _ALL_MR}),
    "total_mr_fastest": Task(6, _ANY_MR, {"Dataset853_TotalSegMRI_total_6mm_1088subj": _ALL_MR}),
}


def task_named(name: str) -> Task:
    """Raises ModelError, which lists those that there are."""
    if name not in TASKS:
        raise ModelError(
            f"TotalSegmentator's task {name!r} is not supported. Choose from {', '.join(TASKS)}."
        )
    return TASKS[name]


def weights_folder() -> Path:
    """Where TotalSegmentator itself would look. It need not exist."""
    home = os.environ.get("TOTALSEG_HOME_DIR") or Path.home() / ".totalsegmentator"
    return Path(os.environ.get("TOTALSEG_WEIGHTS_PATH") or Path(home, "nnunet/results")).absolute()
