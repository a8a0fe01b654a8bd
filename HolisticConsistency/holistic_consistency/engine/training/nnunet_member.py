"""Train one member with nnU-Net's own trainer, on every case, into the folder of one fold.

A script for the Python that has nnU-Net, which must not find our packages on its path, and so is no
`ChildTask`. Its one argument is a JSON object, which nnunet.py writes.
"""

import importlib
import json
import multiprocessing
import random
import re
import runpy
import sys
from pathlib import Path
from typing import Any

import nnunetv2
import numpy as np
import torch
from nnunetv2.run import run_training


def train(job: dict[str, Any]) -> None:
    """Train the member to its last epoch, from its checkpoint if the job says "resume"."""
    random.seed(job["seed"])
    np.random.seed(job["seed"])
    torch.manual_seed(job["seed"])
    plans, dataset = (json.loads(Path(job[name]).read_bytes()) for name in ("plans", "dataset"))
    trainer = _trainer_class(job["trainer"])(
        plans=plans | {"continue_training": job["resume"]},
        configuration=job["configuration"],
        fold=job["member"],
        dataset_json=dataset,
        device=_device_named(job["device"]),
    )
    # What nnU-Net does for its fold "all". The class is untouched, so nnUNetv2_predict knows it.
    cases = json.loads(Path(job["splits"]).read_bytes())[job["member"]]["train"]
    trainer.do_split = lambda: (list(cases), list(cases))
    trainer.num_epochs = job["epochs"] or trainer.num_epochs
    if steps := job["steps_per_epoch"]:
        trainer.num_iterations_per_epoch = steps
        trainer.num_val_iterations_per_epoch = min(steps, trainer.num_val_iterations_per_epoch)
    run_training.maybe_load_checkpoint(trainer, job["resume"], False)
    trainer.run_training()


def _trainer_class(name: str) -> Any:
    """nnU-Net's own look-up imports every trainer on its way, and some need timm."""
    package = Path(nnunetv2.__path__[0])
    for file in sorted((package / "training" / "nnUNetTrainer").rglob("*.py")):
        if re.search(rf"^class {re.escape(name)}\b", file.read_text("utf-8"), re.MULTILINE):
            module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
            return getattr(importlib.import_module(module), name)
    # It also searches the folders in nnUNet_extTrainer.
    return run_training.recursive_find_trainer_class_by_name(name)


def _device_named(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        # As nnUNetv2_train does. The cores are for the augmentation workers.
        torch.backends.cudnn.benchmark = True
        torch.set_num_threads(1)
    return torch.device(name)


def _end_augmentation() -> None:
    for process in multiprocessing.active_children():
        process.terminate()


if __name__ == "__main__":
    # A killed command loses its lock, so its training must not go on beside the next one's.
    child_main = runpy.run_path(str(Path(__file__).parents[2] / "core" / "child_main.py"))
    child_main["end_with_parent"](_end_augmentation)
    train(json.loads(sys.argv[1]))
