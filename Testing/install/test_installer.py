"""The real pip, on small wheels."""

import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import holistic_consistency
from holistic_consistency.install.store import Engine, Store, engine_environment
from support.wheels import SMALL_ENGINE, poll, write_wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's choice of builds")


def install(installer, **options):
    installer.install(installer.plan(**options))
    return poll(installer)


def folders():
    return sorted(path for path in Store().folder.iterdir() if path.is_dir())


@pytest.fixture
def old_engine():
    store = Store()
    store.lock().close()
    folder, temporary = store.new_folders()
    temporary.rmdir()
    engine = Engine(folder, {"torch": "2.6.0", "tiny": "1.0"})
    store.make_current(engine)
    return engine


def test_wheels_install_whatever_the_users_settings_and_damage_is_repaired(
    make_installer, wheels, tmp_path, monkeypatch
):
    elsewhere = tmp_path / "elsewhere"
    for name in ("PREFIX", "ROOT", "TARGET"):
        monkeypatch.setenv(f"PIP_{name}", str(elsewhere))
    monkeypatch.setenv("PIP_USER", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(write_wheel(tmp_path / "x", "tiny", "9.0").parent))
    installer = make_installer()
    assert "not set up yet" in installer.need
    assert engine_environment() is None
    install(installer, wheels=wheels)
    assert (installer.error, installer.need) == (None, None), installer.log
    first = Store().current()
    assert first.versions == {"torch": "2.8.0", "tiny": "1.0"}
    assert folders() == [first.folder]
    assert not elsewhere.exists()

    # This Python's own torch must not stand in.
    shutil.rmtree(first.folder / "torch")
    installer.check()
    poll(installer)
    assert [*map(str, installer.probe.problems)] == ["torch is not installed. Repair the engine."]
    install(installer, wheels=wheels)
    assert installer.probe.works
    assert folders() == [Store().current().folder] != [first.folder]


def test_the_build_for_the_gpu_beats_a_newer_torch_and_a_lost_build_is_passed_over(
    make_installer, index, fit_gpu, monkeypatch
):
    fit_gpu("NVIDIA GeForce RTX 4090, 581.15, 8.9")
    write_wheel(index.folder / "cu126/torch", "torch", "2.8.0+cu126", padding=2_000_000)
    write_wheel(index.folder / "simple/torch", "torch", "2.10.0")
    write_wheel(index.folder / "simple/tiny", "tiny", "1.0")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.url}/simple")
    installer = make_installer()
    seen = install(installer)
    assert installer.error is None, installer.log
    assert Store().current().versions["torch"] == "2.8.0+cu126"
    assert "CUDA 13.0 could not be used" in installer.probe.problems[0].cause
    assert any("2 MB of an estimated 4 MB" in progress.message for progress in seen)
    assert len(folders()) == 1


@pytest.mark.parametrize(("build", "folder"), [("cpu", "cpu"), ("standard", "simple")])
def test_the_slow_torch_is_passed_over(make_installer, index, build, folder):
    for version in ("2.8.0", "2.9.0", "2.9.1"):
        write_wheel(index.folder / folder / "torch", "torch", version)
    write_wheel(index.folder / "simple/tiny", "tiny", "1.0")
    install(make_installer(), build=build)
    assert Store().current().versions["torch"] == "2.8.0"


def test_a_build_that_does_not_start_gives_way_to_the_standard_one(make_installer, index):
    write_wheel(index.folder / "cpu/torch", "torch", "2.8.0+cpu", code="import os; os._exit(3)")
    write_wheel(index.folder / "simple/torch", "torch", "2.7.0")
    write_wheel(index.folder / "simple/tiny", "tiny", "1.0")
    installer = make_installer()
    install(installer)
    assert "torch-2.8.0+cpu" in installer.log
    assert Store().current().versions["torch"] == "2.7.0"
    assert len(folders()) == 1


def test_cancel_ends_pip_keeps_the_old_engine_and_frees_the_lock(make_installer, index, old_engine):
    write_wheel(index.folder / "cpu/torch", "torch", "2.8.0+cpu", padding=2_000_000)
    index.go_on.clear()
    installer, second = make_installer(), make_installer()
    earlier = set(psutil.Process().children())
    installer.install(installer.plan())
    poll(installer, index.sending.is_set)
    (pip,) = set(psutil.Process().children()) - earlier
    install(second)
    assert "Another Slicer is setting up" in second.error
    assert len(folders()) == 3

    installer.cancel()
    assert not installer.running and not pip.is_running()
    poll(installer)
    assert installer.error is None
    assert (Store().current(), folders()) == (old_engine, [old_engine.folder])
    Store().lock().close()


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (Path.unlink, "has no wheel of tiny>=1"),
        (lambda path: path.write_bytes(path.read_bytes()[:99]), "A wheel is damaged"),
        (
            lambda path: write_wheel(path.parent, "tiny", "1.0", code="raise OSError('no DLL')"),
            "failed its check. tiny is installed but broken (OSError: no DLL)",
        ),
    ],
)
def test_a_failed_repair_keeps_the_old_engine(make_installer, wheels, old_engine, spoil, expected):
    spoil(next(wheels.glob("tiny-*")))
    installer = make_installer()
    install(installer, wheels=wheels)
    assert expected in installer.error
    assert (Store().current(), folders()) == (old_engine, [old_engine.folder])


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("PIP_INDEX_URL", "The download failed"), ("PIP_PROXY", "The proxy refused")],
)
def test_no_connection(make_installer, monkeypatch, setting, expected):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(setting, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("PIP_RETRIES", "1")
        installer = make_installer()
        install(installer, build="standard")
    assert expected in installer.error
    assert folders() == []


def test_space_is_checked_before_pip_starts(make_installer, wheels):
    installer = make_installer()
    installer.install(replace(installer.plan(wheels=wheels), unpacked_wheels=10**18))
    poll(installer)
    assert "Make room" in installer.error
    assert (installer.log, folders()) == ("", [])


def test_an_engine_is_not_removed_under_another_slicers_worker(old_engine):
    code = (
        "from holistic_consistency.core.user_folder import use_engine;"
        "use_engine(); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(holistic_consistency.__file__).parents[1],
        env=engine_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as worker:
        worker.stdout.readline()
        store = Store()
        newer, _ = store.new_folders()
        store.make_current(Engine(newer, {}))
        list(store.tidy())
        assert folders() == sorted([old_engine.folder, newer])
        worker.communicate(b"\n")
    list(store.tidy())
    assert folders() == [newer]


def test_need(make_installer, old_engine):
    assert make_installer().need is None
    stricter = make_installer(SMALL_ENGINE | {"torch": "torch>=2.7", "new": "new>=1"})
    assert "needs torch>=2.7, new>=1" in stricter.need
    old_engine.folder.rmdir()
    assert "is gone" in make_installer().need
    record = Store().folder / "engine.json"
    record.write_text('{"format": 1, "folder": "..", "versions": {}}')
    assert "is damaged" in make_installer().need
    record.unlink()
    assert make_installer({"torch": "torch>=2.6"}).need is None
    assert make_installer({"torch": "torch>=99"}).need


def test_a_newer_extensions_engine_is_left_alone(make_installer, wheels, old_engine):
    record = Store().folder / "engine.json"
    record.write_text(json.dumps({"format": 2}))
    installer = make_installer()
    install(installer, wheels=wheels)
    assert "has format 2" in installer.error and "has format 2" in installer.need
    assert (record.read_text(), folders()) == ('{"format": 2}', [old_engine.folder])


def test_a_damaged_record_loses_no_engine_and_is_replaced(make_installer, wheels, old_engine):
    (Store().folder / "engine.json").write_text("{")
    installer = make_installer()
    installer.install(installer.plan(wheels=wheels))
    poll(installer, lambda: len(folders()) > 1)
    installer.cancel()
    poll(installer)
    assert folders() == [old_engine.folder]
    install(installer, wheels=wheels)
    assert installer.need is None
    assert folders() == [Store().current().folder]
