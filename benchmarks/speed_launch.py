"""The processes that speed.py times. Each imports only what it needs, and late.

python benchmarks/speed_launch.py NOTES.json TOOL ARGUMENT...
"""

import atexit
import importlib
import json
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

MASK = "mask.nii.gz"

notes: dict[str, float] = {}


def nnunet(scan: str, model: str, out: str, device: str, mirror: str) -> None:
    """In one process, which spares it the start of its workers and the copies sent to them."""
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(
        use_mirroring=mirror == "--mirror", device=torch.device(device), allow_tqdm=False
    )
    predictor.initialize_from_trained_model_folder(model, None)
    reader = predictor.plans_manager.image_reader_writer_class()
    voxels, properties = reader.read_images([scan])
    mask = predictor.predict_single_npy_array(voxels, properties)
    reader.write_seg(mask, str(Path(out) / MASK), properties)


def plain(scan: str, model: str, out: str, device: str, mirror: str) -> None:
    """Our engine's mask alone: no heads, scores or heatmaps."""
    from holistic_consistency.core.collector import collect_rarely

    collect_rarely()
    from holistic_consistency.core.progress import silent
    from holistic_consistency.engine.predict.devices import choose_device
    from holistic_consistency.engine.predict.predictor import ensemble_labels
    from holistic_consistency.images.itk_files import write_image
    from holistic_consistency.images.reading import read_image
    from holistic_consistency.models.loading import load_model

    image, loaded = read_image(Path(scan)), load_model(Path(model))
    chosen = choose_device(device, half=loaded.half_precision)
    labels = ensemble_labels(image, loaded, chosen, silent, mirror=mirror == "--mirror")
    write_image(Path(out) / MASK, labels, image.grid)


def command(*words: str) -> None:
    """Our command line, as a user starts it."""
    sys.argv[1:] = words
    runpy.run_module("holistic_consistency", run_name="__main__")


def command_in_bfloat16(*words: str) -> None:
    """The same, for a user who asks for it."""
    os.environ["HOLISTIC_CONSISTENCY_BFLOAT16"] = "1"
    command(*words)


def panel(bytecode: str) -> None:
    """Open the module in the tests' stand-in for Slicer, with what Slicer has loaded by then.

    Slicer keeps bytecode, so this does too, in the folder `bytecode`, whatever the environment.
    """
    sys.path.append(str(Path(__file__).parents[1] / "Testing"))
    _, _, slicer = map(importlib.import_module, ("numpy", "vtk", "slicer"))
    stand_in = importlib.import_module("standin.desktop").Desktop
    sys.dont_write_bytecode, sys.pycache_prefix = False, bytecode
    scene = slicer.vtkMRMLScene()
    with tempfile.TemporaryDirectory() as home, stand_in(scene, Path(home)) as desktop:
        start = time.perf_counter()
        desktop.open_module()
        notes["open_seconds"] = time.perf_counter() - start


def warm_up() -> None:
    """Bring the libraries into the disk's cache."""
    for name in (
        "nnunetv2.inference.predict_from_raw_data",
        "holistic_consistency.engine.scorer",
        "holistic_consistency.cli.main",
    ):
        importlib.import_module(name)


def _write_notes(path: str, process: int) -> None:
    if os.getpid() != process:
        return
    torch = sys.modules.get("torch")
    notes["imported_torch"] = torch is not None
    if torch and torch.cuda.is_initialized():
        notes["gpu_bytes"] = torch.cuda.max_memory_reserved()
    Path(path).write_text(json.dumps(notes), encoding="utf-8")


if __name__ == "__main__":
    atexit.register(_write_notes, sys.argv[1], os.getpid())
    globals()[sys.argv[2]](*sys.argv[3:])
