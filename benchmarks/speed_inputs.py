"""The scans and models of speed.py, made once and kept in its work folder."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from phantom import MODEL_SPACING, Phantom
from scipy import ndimage
from speed_sizes import Workload

from holistic_consistency.images.reading import read_image

# A coarser scan can hold the phantom's waves only if it has the model's own spacing.
_FINE_ENOUGH_MM = 1.05


@dataclass(frozen=True)
class Inputs:
    """`truth` holds the first scan's organs, unless the model is the user's."""

    model: Path
    scans: tuple[Path, ...]
    mirror: bool
    truth: Path | None = None

    @property
    def key(self) -> str:
        """It changes with the scans, the weights or the mirroring."""
        return _digest(*self.scans, *sorted(self.model.rglob("*.pth")), self.mirror)


def prepare(workload: Workload, work: Path, ct: Path | None = None) -> Inputs:
    """Make what `work` lacks. With `ct`, the organs are painted into a copy of that scan."""
    network = workload.network
    # Whatever another version of these files made is not used.
    recipe = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("phantom*")))
    made = work / f"inputs-{hashlib.sha256(recipe).hexdigest()[:6]}"
    model = _made_once(made / network.name, network.write)
    folders = [_scan_folder(workload.phantom(n), made, ct) for n in range(workload.cases)]
    scans = tuple(folder / f"phantom{n}.nii.gz" for n, folder in enumerate(folders))
    return Inputs(model, scans, workload.mirror, folders[0] / "truth.nii.gz")


def margins(workload: Workload, inputs: Inputs) -> list[list[float]]:
    """The 5th, 50th and 95th percentile of the winner's lead: in organs, then in background."""
    file = inputs.model / f"margins-{_digest(workload.phantom())}.json"
    if not file.exists():
        leads = workload.network.margins(inputs.model, workload.phantom())
        percentiles = [np.percentile(lead, (5, 50, 95)).tolist() for lead in leads]
        file.write_text(json.dumps(percentiles), encoding="utf-8")
    return list(json.loads(file.read_text(encoding="utf-8")))


def _scan_folder(phantom: Phantom, made: Path, ct: Path | None) -> Path:
    def write(folder: Path) -> None:
        files = folder / f"phantom{phantom.seed}.nii.gz", folder / "truth.nii.gz"
        if ct is None:
            phantom.write(*files)
            return
        image = read_image(ct)
        spacing = tuple(s if s <= _FINE_ENOUGH_MM else MODEL_SPACING for s in image.grid.spacing)
        zoom = np.divide(image.grid.spacing, spacing)
        voxels = ndimage.zoom(image.voxels[0], zoom, order=1, mode="nearest")
        replace(phantom, shape=voxels.shape, spacing=spacing).write(*files, voxels)

    grid = "_".join("x".join(map(str, sides)) for sides in (phantom.shape, phantom.spacing))
    name = f"ct-{_digest(ct)}" if ct else f"{grid}mm"
    return _made_once(made / f"{name}_{phantom.classes}classes_seed{phantom.seed}", write)


def _made_once(folder: Path, write: Callable[[Path], None]) -> Path:
    if not folder.exists():
        print(f"Making {folder}", file=sys.stderr, flush=True)
        unfinished = folder.with_name(f".{folder.name}")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        write(unfinished)
        unfinished.rename(folder)
    return folder


def _digest(*things: object) -> str:
    facts = [(t, t.stat().st_size, t.stat().st_mtime) if isinstance(t, Path) else t for t in things]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]
