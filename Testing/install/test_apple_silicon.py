"""Slicer under Rosetta, injected here: scripts stand in for `arch`, uv and the arm64 Python."""

import ctypes
import shutil
import sys
import zipfile
from types import SimpleNamespace

import pytest

from holistic_consistency.core import child_process
from holistic_consistency.core.errors import InputError
from holistic_consistency.install.plan import PYTHON_VERSION, make_plan
from holistic_consistency.install.store import Store, engine_environment
from support.wheels import SMALL_ENGINE, poll, write_wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It imitates macOS on Linux.")

PLACES = "holistic_consistency.install.plan.NATIVE_PYTHONS"
ARCH = """#!/bin/sh
export PROCESSOR="${1#-}"
while [ "${1#-}" != "$1" ]; do shift; done
exec "$@"
"""
# Built for both processors, like python.org's. Slicer's libraries would crash it.
UNIVERSAL_PYTHON = f"""#!/bin/sh
[ -z "$PYTHONPATH$DYLD_LIBRARY_PATH" ] || exit 9
RUNS_AS="${{PROCESSOR:-x86_64}}" exec "{sys.executable}" "$@"
"""
UV = f"""#!/bin/sh
[ "$1 $2 $3 $5" = "python install --install-dir --no-bin" ] || exit 2
[ -z "$IS_BLOCKED" ] || {{ echo "error: Failed to download"; exit 1; }}
place="$4/cpython-{PYTHON_VERSION}.9-macos-aarch64-none"
mkdir -p "$place/bin" && ln -s "$place" "$4/$7"
cp "$THE_PYTHON" "$place/bin/python{PYTHON_VERSION}"
"""
NATIVE_TORCH = "import os; assert os.environ['RUNS_AS'] == 'arm64'"


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def python(tmp_path, index, monkeypatch):
    """On a Mac where it is not installed yet."""
    python = write_script(tmp_path / "python3", UNIVERSAL_PYTHON)
    monkeypatch.setattr(child_process, "is_under_rosetta", lambda: True)
    monkeypatch.setattr(child_process, "_ARCH", str(write_script(tmp_path / "arch", ARCH)))
    monkeypatch.setattr(PLACES, [tmp_path / "absent"])
    for name in ("PYTHONPATH", "DYLD_LIBRARY_PATH"):
        monkeypatch.setenv(name, "/Applications/Slicer.app/Contents/lib")
    monkeypatch.setenv("THE_PYTHON", str(python))
    write_wheel(index.folder / "simple/torch", "torch", "2.8.0", code=NATIVE_TORCH)
    write_wheel(index.folder / "simple/tiny", "tiny", "1.0")
    with zipfile.ZipFile(write_wheel(index.folder / "simple/uv", "uv", "1.0"), "a") as wheel:
        script = zipfile.ZipInfo("uv-1.0.data/scripts/uv")
        script.external_attr = 0o100755 << 16
        wheel.writestr(script, UV)
    return python


def plan(**options):
    mac = {"system": "darwin", "machine": "x86_64", "torch_index": ""}
    return make_plan(Store().folder, SMALL_ENGINE, **mac, **options)


def set_up(installer, **options):
    installer.install(plan(**options))
    poll(installer)
    return installer


def test_the_set_up_brings_its_own_python_and_takes_it_away_again(python, make_installer):
    assert "uv, from pip's index" in plan().description
    installer = set_up(make_installer())
    assert (installer.error, installer.need) == (None, None), installer.log
    first = Store().current()
    assert first.python.is_relative_to(first.folder)
    # As the panel starts the worker: Slicer's Python, with the engine's environment.
    installer.check(sys.executable, engine_environment())
    poll(installer)
    assert installer.probe.works
    set_up(installer)
    assert installer.need is None
    assert not first.folder.exists() and not first.folder.with_suffix(".old").exists()


def test_a_blocked_download_says_what_to_install(python, make_installer, monkeypatch):
    monkeypatch.setenv("IS_BLOCKED", "yes")
    installer = set_up(make_installer())
    assert "from python.org" in installer.error
    assert "Failed to download" in installer.log
    assert Store().current() is None


def test_wheels_need_an_installed_python(python, make_installer, index, tmp_path, monkeypatch):
    for wheel in index.folder.glob("simple/t*/*.whl"):
        shutil.copy(wheel, tmp_path)
    with pytest.raises(InputError, match=r"from python\.org"):
        plan(wheels=tmp_path)
    monkeypatch.setattr(PLACES, [tmp_path / "absent", python])
    installer = set_up(make_installer(), wheels=tmp_path)
    assert (installer.error, Store().current().python) == (None, python), installer.log
    python.unlink()
    assert "is gone. Repair the engine." in installer.need


def test_a_python_that_the_user_chose_leaves_rosetta(python, make_installer, tmp_path):
    (tmp_path / "torch.py").write_text(f"__version__ = '2.8.0'\n{NATIVE_TORCH}")
    installer = make_installer({"torch": "torch>=2.6"})
    installer.check(str(python), {"HOLISTIC_CONSISTENCY_ENGINE": str(tmp_path)})
    poll(installer)
    assert installer.probe.works, installer.probe.problems
    installer.check(str(tmp_path / "mistyped"), {})
    poll(installer)
    assert "can't be started" in installer.probe.problems[0].cause


@pytest.mark.parametrize(("answer", "expected"), [(1, True), (0, False), (None, False)])
def test_the_kernel_is_asked(monkeypatch, answer, expected):
    @ctypes.CFUNCTYPE(
        ctypes.c_int,
        ctypes.c_char_p,
        ctypes.POINTER(ctypes.c_int),
        ctypes.POINTER(ctypes.c_size_t),
        ctypes.c_void_p,
        ctypes.c_size_t,
    )
    def sysctlbyname(name, value, size, *_):
        if answer is None or (name, size[0]) != (b"sysctl.proc_translated", 4):
            return -1
        value[0] = answer
        return 0

    monkeypatch.setattr(child_process, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert child_process.is_under_rosetta() == expected
