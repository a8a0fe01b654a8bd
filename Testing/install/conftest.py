import os

import pytest

from holistic_consistency.install.installer import Installer
from support.wheels import SMALL_ENGINE, isolate_pip, serving, write_wheel


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(tmp_path / "Zoë's data"))
    with serving(tmp_path / "served") as server:
        isolate_pip(monkeypatch, f"{server.url}/simple")
        yield server


@pytest.fixture(autouse=True)
def fit_gpu(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the path. Until it is called, that finds no card."""
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    def fit(output):
        program.write_text(f"#!/bin/sh\necho '{output}'\n")
        program.chmod(0o755)

    fit("No devices were found")
    return fit


@pytest.fixture
def make_installer(index, monkeypatch):
    monkeypatch.setattr("holistic_consistency.install.builds.GIGABYTE", 10**6)
    made = []

    def make(requirements=SMALL_ENGINE):
        made.append(Installer(torch_index=index.url, requirements=requirements))
        return made[-1]

    yield make
    for installer in made:
        installer.close()


@pytest.fixture
def wheels(tmp_path):
    folder = tmp_path / "my wheels é"
    write_wheel(folder, "torch", "2.8.0")
    write_wheel(folder, "tiny", "1.0")
    return folder
