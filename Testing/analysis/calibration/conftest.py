import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from support.command_line import run_command
from support.scans import phantom, write_scan

CASES = 44


def blocks(shift=0, *, rare=False):
    labels = np.zeros((6, 16, 30), np.uint8)
    labels[1:5, 1:7, 2 + shift : 18 + shift] = 1
    labels[1:5, 8:13, 2 + shift : 18 + shift] = 2
    labels[1:5, 14:15, 2:18] = 3 * rare
    return labels


@pytest.fixture(scope="session")
def scored_once(tmp_path_factory):
    """Scored by the real command, from three members' masks. A higher number is a worse mask."""
    root = tmp_path_factory.mktemp("study")
    for number in range(CASES):
        name, fault = f"patient{number:02}.nii.gz", max(number - 29, 0) // 2
        masks = {
            "truth": blocks(fault, rare=number == 0),
            "members/a": blocks(rare=number == 0),
            "members/b": blocks(rare=number == 0),
            "members/c": blocks(fault, rare=number == 0),
        }
        masks["members/c"][1, 1:3, 2:24].flat[: number + 1] = 0
        masks["truth"][4, 1, 2 : 3 + number % 5] = 0
        for folder, voxels in {"scans": phantom((6, 16, 30), seed=number), **masks}.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            write_scan(root / folder / name, voxels)
    model = f"masks:{root / 'members'}"
    run = run_command("score", root / "scans", "--model", model, "--out", root / "results")
    assert run.status == 0, run.err
    need = ("--min-dice", 0.85, "--max-failures", 0.2, "--confidence", 0.9)
    file = root / "calibration.json"
    fitted = run_command(
        "calibrate", root / "results", "--truth", root / "truth", "--out", file, *need
    )
    assert fitted.status == 0, fitted.err
    return SimpleNamespace(root=root, model=model, file=file, fitted=fitted)


@pytest.fixture
def study(scored_once, tmp_path):
    """With a copy of the results that a test may change."""
    results = shutil.copytree(scored_once.root / "results", tmp_path / "results")
    return SimpleNamespace(
        **vars(scored_once),
        results=results,
        truth=scored_once.root / "truth",
        scan=scored_once.root / "scans" / "patient03.nii.gz",
        out=tmp_path / "new.json",
    )
