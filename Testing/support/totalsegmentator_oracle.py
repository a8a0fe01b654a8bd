"""Stand-in weights in TotalSegmentator's layout, and its own pipeline run on them.

The pipeline runs in a process of its own, because importing it patches nnU-Net.
"""

import json
import multiprocessing.dummy
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import torch

from support import nnunet_models

# Ours: the package's task and mode.
MODES = {
    f"{task}_{mode}".removesuffix("_default"): (task, mode)
    for task in ("total", "total_mr")
    for mode in ("default", "fast", "fastest")
}


def write_home(home, modes=tuple(MODES)):
    """Folders, trainers and labels are those of the package's tables, so it downloads nothing."""
    from totalsegmentator import map_tasks_config as tasks
    from totalsegmentator import map_to_binary as maps

    parts = {n: maps.class_map_5_parts.get(p) for n, p in maps.map_taskid_to_partname_ct.items()}
    parts |= {n: maps.class_map_parts_mr[p] for n, p in maps.map_taskid_to_partname_mr.items()}
    for task, mode in map(MODES.get, modes):
        settings = tasks.TASK_CONFIGS[task]["sub_modes"][mode]
        numbers = settings["task_id"]
        for number in numbers if isinstance(numbers, list) else [numbers]:
            names = parts.get(number) or maps.class_map[task]
            plans = nnunet_models.make_plans(
                # One model wants another spacing, so that nnU-Net resamples a second time.
                spacing=[settings["resample"] * (0.8 if number == 851 else 1)] * 3,
                normalizations=("CTNormalization" if task == "total" else "ZScoreNormalization",),
                reader="NibabelIOWithReorient",
                old=task == "total",
            )
            dataset = tasks.TASK_ID_WEIGHTS_CONFIGS[number]["foldername"]
            folder = nnunet_models.write_nnunet(
                home
                / "nnunet/results"
                / dataset
                / f"{settings['trainer']}__nnUNetPlans__3d_fullres",
                plans,
                folds=(0,),
                labels={"background": 0} | {name: label for label, name in names.items()},
                trainer=settings["trainer"],
                first_seed=number,
            )
            nnunet_models.edit_checkpoint(folder, _favour_background)
    config = {
        "totalseg_id": "test",
        "send_usage_stats": False,
        "statistics_disclaimer_shown": True,
        "prediction_counter": 0,
    }
    (home / "config.json").write_text(json.dumps(config))
    return home


def _favour_background(checkpoint):
    """So that each part leaves room for the others."""
    for name, values in checkpoint["network_weights"].items():
        if "seg_layers" in name and name.endswith("bias") and values.any():
            values[0] += 20


def run_totalsegmentator(home, jobs):
    """Each job is one of MODES, a scan, and where to write its mask."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TOTALSEG")}
    environment |= {"TOTALSEG_HOME_DIR": str(home), "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", __name__, json.dumps(jobs, default=str)]
    subprocess.run(command, env=environment, check=True)


def _main(jobs):
    from totalsegmentator.config import setup_nnunet

    setup_nnunet()
    from totalsegmentator import nnunet
    from totalsegmentator.python_api import totalsegmentator

    def in_this_process(predictor, scans, out, **_):
        predictor.predict_from_files_sequential(scans, out)

    with (
        mock.patch("socket.socket.connect", side_effect=AssertionError("It went online")),
        mock.patch("socket.getaddrinfo", side_effect=AssertionError("It went online")),
        # Its worker processes would each import torch again.
        mock.patch.object(nnunet.nnUNetPredictor, "predict_from_files", in_this_process),
        # nnU-Net forks twelve processes to list one file, for each part.
        mock.patch("nnunetv2.utilities.utils.Pool", multiprocessing.dummy.Pool),
        mock.patch.object(torch, "set_num_threads"),
        mock.patch(
            f"{nnunet.nnUNetPredictor.__module__}.recursive_find_trainer_class_by_name",
            nnunet_models._trainer_class,
        ),
    ):
        for name, scan, out in jobs:
            task, mode = MODES[name]
            speed = {"fast": mode == "fast", "fastest": mode == "fastest"}
            totalsegmentator(scan, out, ml=True, task=task, device="cpu", quiet=True, **speed)


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]))
