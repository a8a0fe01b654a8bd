"""Windows' limit of 260 characters, injected here. A second leading slash stands for its prefix."""

import builtins
import errno
import io
import os
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

from holistic_consistency.core import long_paths
from holistic_consistency.core.files import write_json
from holistic_consistency.demo.files import LEFT_SCAN
from holistic_consistency.results.case import ROOM, Case, case_folder
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.results.replacing import amend_run
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.results.worklist import read_worklist
from support.command_line import run_command
from support.results import write_result

pytestmark = pytest.mark.skipif(os.name != "posix", reason="It imitates Windows on another system.")
FORMAT_1 = Path(__file__).parents[1] / "formats" / "format1"


def watch_paths(monkeypatch, look):
    def watched(real):
        def call(*arguments, **options):
            for path in arguments[:2]:
                if isinstance(path, str | Path):
                    look(str(path))
            return real(*arguments, **options)

        return call

    for name in ("stat", "open", "listdir", "scandir", "mkdir", "rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    for module in (builtins, io):
        monkeypatch.setattr(module, "open", watched(module.open))


@pytest.fixture
def limit(monkeypatch):
    def refuse(path):
        if "/../" in path if path.startswith("//") else len(path) > 259:
            raise FileNotFoundError(errno.ENOENT, "The system cannot find the path", path)

    def for_itk(real):
        def call(subject, name, *rest):
            assert len(name) < 260 and not name.startswith("//")
            return real(subject, name, *rest)

        return call

    def begin():
        monkeypatch.setattr(long_paths, "LONGEST", 247)
        monkeypatch.setattr(long_paths, "_with_prefix", lambda path: f"/{path}")
        monkeypatch.setattr(long_paths, "_without_prefix", lambda path: path.replace("//", "/"))
        watch_paths(monkeypatch, refuse)
        monkeypatch.setattr(sitk, "WriteImage", for_itk(sitk.WriteImage))
        reader = sitk.ImageFileReader
        monkeypatch.setattr(reader, "SetFileName", for_itk(reader.SetFileName))

    return begin


def folder_of(length, parent):
    return parent / ("d" * (length - len(str(parent)) - 1))


@pytest.mark.parametrize(
    ("plain", "prefixed"),
    [(r"C:\a\b", r"\\?\C:\a\b"), (r"\\server\share\a", r"\\?\UNC\server\share\a")],
)
def test_the_form_for_drives_and_shares(plain, prefixed):
    assert long_paths._with_prefix(f"{plain}/c/..") == prefixed
    assert long_paths._without_prefix(prefixed) == long_paths._without_prefix(plain) == plain


def test_a_path_that_fits_stays_as_it_is(tmp_path, limit):
    limit()
    assert str(case_folder(tmp_path, "a")) == f"{tmp_path}/cases/a"


def test_the_room_is_more_than_a_case_needs(tmp_path, monkeypatch):
    case, lengths = write_result(tmp_path), []
    write_json(case.folder / "decisions" / "one.json", {"run": case.result.run})
    watch_paths(monkeypatch, lambda path: lengths.append(len(path) * (str(case.folder) in path)))
    run = write_result(tmp_path).result.run
    amend_run(case.folder, run, lambda stage: write_json(stage / "result.json", {"run": run}))
    assert 60 < max(lengths) - len(str(case.folder)) <= ROOM


def test_a_long_name_in_a_deep_folder_is_scored_twice_and_exported(tmp_path, limit):
    name, out, exported = "n" * 120, folder_of(200, tmp_path), folder_of(201, tmp_path)
    scan = Path(shutil.copy(LEFT_SCAN, tmp_path / f"{name}.nii.gz"))
    limit()
    for _ in range(2):
        run = run_command("score", scan, "--model", "demo", "--out", out, "--force")
        assert run.status == 0, run.out + run.err
    assert [(entry.case, entry.status) for entry in read_worklist(out)] == [(name, "scored")]
    case = Case.open(case_folder(out, name))
    assert case.result.scan.relative_paths == (f"../../../{scan.name}",)
    assert ScanFinder().read(case)[0][0].resolve() == scan
    run = run_command("export", out, "--out", exported, "--include", "unreviewed")
    assert run.status == 0, run.out + run.err
    assert long_paths.reachable(exported / scan.name).stat().st_size


def test_a_folder_of_format_1_opens_where_it_is_too_deep(tmp_path, limit):
    out = shutil.copytree(FORMAT_1, folder_of(232, tmp_path)) / "results"
    expected = read_worklist(out)
    limit()
    assert read_worklist(out) == expected
    for name in ("clean", "noisy", "rescored"):
        case = Case.open(case_folder(out, name))
        assert case.read_mask()[1].shape == ScanFinder().read(case)[1].grid.shape
        assert all(case.read_member(member) for member in case.result.members)
        assert read_decisions(case.folder)
