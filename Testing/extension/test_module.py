"""The module file, started as Slicer starts it."""

import hashlib
import subprocess
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from standin.desktop import MODULE_FOLDER, Desktop
from support.scenes import Stage


@pytest.fixture
def desktop(tmp_path):
    """With no main window, as in Slicer's own test of every module."""
    stage = Stage()
    with Desktop(stage.scene, tmp_path, main_window=False) as desktop:
        yield desktop
    stage.close()


def test_starting_slicer_registers_the_module_and_builds_no_panel(desktop):
    module = desktop.module
    assert (module.title, module.categories) == ("Holistic Consistency", ("Segmentation",))
    assert module.helpText.count("not a medical device") == 1
    assert (MODULE_FOLDER / "Resources" / "Icons" / "HolisticConsistency.svg").is_file()
    assert "HolisticConsistencyLib.panel" not in sys.modules


def test_opening_the_module_loads_no_heavy_library(tmp_path):
    code = """
import pathlib, sys, slicer
sys.path[:0] = sys.argv[2:]
from standin.desktop import Desktop
with Desktop(slicer.vtkMRMLScene(), pathlib.Path(sys.argv[1]), main_window=False) as desktop:
    desktop.open_module()
    print(*sys.modules)
"""
    folders = tmp_path, Path(__file__).parents[1], MODULE_FOLDER
    loaded = set(subprocess.check_output([sys.executable, "-c", code, *folders], text=True).split())
    assert "HolisticConsistencyLib.panel" in loaded
    heavy = {"torch", "scipy", "SimpleITK", "pydicom", "nibabel", "matplotlib", "distributed"}
    assert not loaded & heavy


def test_the_demo_scan_is_in_sample_data_and_needs_no_network(desktop):
    [source] = [SimpleNamespace(**source) for source in desktop.sample_data]
    assert source.uris.startswith("file:")
    with urllib.request.urlopen(source.uris) as file:
        assert source.checksums == f"SHA256:{hashlib.sha256(file.read()).hexdigest()}"
    assert Path(source.thumbnailFileName).is_file()
    source.customDownloader(source)
    volume = desktop.scene.GetFirstNodeByName(source.nodeNames)
    assert min(volume.GetImageData().GetDimensions()) > 30


def test_with_no_views_the_diagnostics_say_so(desktop):
    desktop.open_module()
    diagnostics = sys.modules["HolisticConsistencyLib.diagnostics"]
    assert diagnostics._rendering().startswith("no slice view")


def test_the_self_test_fails_with_the_cause(desktop, tmp_path):
    desktop.open_module().panel.advanced.python_path.currentPath = str(tmp_path / "no python")
    with pytest.raises(AssertionError, match="no python"):
        desktop.python_module.HolisticConsistencyTest().runTest()
