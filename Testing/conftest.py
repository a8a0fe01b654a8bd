import gc
import importlib.util
import locale
import os
from unittest import mock

import pytest

# Networks this small gain nothing from threads, and stall when the cores are busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# With several GPUs, every test of several cases would start a cluster.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]

# Slicer's Python has none, and the panel's tests need none.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile(
        "quick", max_examples=40, deadline=None, derandomize=True, database=None
    )
    settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--browser",
        choices=("chromium", "firefox"),
        help="Run all tests of the browser review in this one. By default all run in Chromium, "
        "and those marked firefox_too in Firefox as well.",
    )


def pytest_collection():
    # torch, VTK and Qt leave so many objects that each full collection would take long.
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _late_imports_frozen():
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _locale_restored():
    """A test that reads a .vtk file with ITK itself would leave later ones decoding ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut would show the difference. Other processes still wait."""
    with mock.patch("os.fsync", os.fstat):
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_user_folder(tmp_path_factory):
    """No test sees or changes the models and the engine of whoever runs it."""
    os.environ["HOLISTIC_CONSISTENCY_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """An nnU-Net folder with two folds of one sub-model each, and no mirroring. Don't change it."""
    from support.nnunet_models import write_nnunet

    return write_nnunet(tmp_path_factory.mktemp("tiny") / "model", mirror=False)
