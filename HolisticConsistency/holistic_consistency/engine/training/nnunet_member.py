"""Train one member with nnU-Net's own trainer, on every case, into the folder of one fold.

A script for the Python that has nnU-Net, so it imports nothing of this package. Its one argument
is a JSON object, which `deep_ensemble.py` writes.
"""

import importlib
import json
import multiprocessing
import os
import random
import re
import sys
import threading
from pathlib import Path
from typing import Any

import nnunetv2
import numpy as np
import torch
from nnunetv2.run import run_training


def trainer_class(name: str) -> Any:
    """nnU-Net's own look-up imports every trainer on its way, and some need timm."""
    package = Path(nnunetv2.__path__[0])
    for file in sorted((package / "training" / "nnUNetTrainer").rglob("*.py")):
        if re.search(rf"^class {re.escape(name)}\b", file.read_text("utf-8"), re.MULTILINE):
            module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
            return getattr(importlib.import_module(module), name)
    # It also searches the folders in nnUNet_extTrainer.
    return run_training.recursive_find_trainer_class_by_name(name)


def device_named(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        # As nnUNetv2_train does. The cores are for the augmentation workers.
        torch.backends.cudnn.benchmark = True
        torch.set_num_threads(1)
    return torch.device(name)


def end_with_parent() -> None:
    """A killed command loses its lock, so its training must not go on beside the next one's.

    Our input closes when it ends. The parent's ID would not do: on Windows an orphan keeps it.
    """
    # On Windows, a pending read of descriptor 0 itself would block the loading of libraries.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        try:
            os.read(lifeline, 1)
        finally:
            for worker in multiprocessing.active_children():
                worker.terminate()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def train(job: dict[str, Any]) -> None:
    random.seed(job["seed"])
    np.random.seed(job["seed"])
    torch.manual_seed(job["seed"])
    plans, dataset = (json.loads(Path(job[name]).read_bytes()) for name in ("plans", "dataset"))
    trainer = trainer_class(job["trainer"])(
        plans=plans | {"continue_training": job["resume"]},
        configuration=job["configuration"],
        fold=job["member"],
        dataset_json=dataset,
        device=device_named(job["device"]),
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


if __name__ == "__main__":
    end_with_parent()
    train(json.loads(sys.argv[1]))
