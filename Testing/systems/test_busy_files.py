"""Windows' refusal to rename or remove what another program has open, injected here."""

import ast
import errno
import os
from collections import Counter
from pathlib import Path

import pytest

import holistic_consistency
from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import read_json, write_json
from holistic_consistency.install.store import remove_unused
from holistic_consistency.models.named.scratch import scratch_folder
from holistic_consistency.results.case import Case
from support.results import write_result

MODULE = Path(holistic_consistency.__file__).parents[1]


@pytest.fixture
def pauses(monkeypatch):
    made = []
    monkeypatch.setattr(busy_files, "sleep", made.append)
    monkeypatch.setattr(busy_files, "BUSY", (errno.EBUSY, errno.EACCES))
    return made


@pytest.fixture
def hold(monkeypatch, pauses):
    """After `hold(n)`, each rename and removal is refused n times before it works."""

    def begin(times):
        refused = Counter()

        def guarded(real):
            def call(path, *rest, **options):
                if refused[real, str(path)] < times:
                    refused[real, str(path)] += 1
                    raise PermissionError(errno.EACCES, "The file is used by another process")
                return real(path, *rest, **options)

            return call

        for name in ("rename", "replace", "unlink", "rmdir"):
            monkeypatch.setattr(os, name, guarded(getattr(os, name)))

    return begin


def test_a_case_is_written_and_replaced_beside_a_virus_scanner(tmp_path, hold):
    hold(3)
    first = write_result(tmp_path)
    write_json(first.folder / "decisions" / "one.json", {"run": first.result.run})
    second = write_result(tmp_path)
    assert Case.open(second.folder).result.run == second.result.run != first.result.run
    assert Case.open(first.folder / "history" / first.result.run).read_mask()
    assert not (second.folder / "replacing").exists()


def test_a_file_that_stays_open_keeps_its_content_and_is_explained(tmp_path, hold, pauses):
    write_json(tmp_path / "list.json", {"n": 1})
    hold(10**6)
    with pytest.raises(StorageError, match=r"list\.json .* Close any program that has it open"):
        write_json(tmp_path / "list.json", {"n": 2})
    assert read_json(tmp_path / "list.json") == {"n": 1}
    assert sum(pauses) == pytest.approx(busy_files.PATIENCE_SECONDS + busy_files.BRIEF_SECONDS)


def test_other_errors_are_not_waited_on(tmp_path, pauses):
    with pytest.raises(FileNotFoundError):
        busy_files.rename(tmp_path / "absent", tmp_path / "new")
    assert pauses == []


def test_scratch_folders_and_old_engines_go(tmp_path, hold):
    (tmp_path / "abc123" / "torch").mkdir(parents=True)
    (tmp_path / "abc123" / "torch" / "file").touch()
    hold(1)
    with scratch_folder(tmp_path) as scratch:
        (scratch / "weights").touch()
    list(remove_unused(tmp_path / "abc123"))
    assert os.listdir(tmp_path) == []  # noqa: PTH208


def test_discarding_a_link_spares_what_it_leads_to(tmp_path):
    write_json(tmp_path / "kept" / "model.json", {})
    (tmp_path / "link").symlink_to(tmp_path / "kept")
    busy_files.discard(tmp_path / "link")
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["kept", "model.json"]


def renames_or_removes(call):
    match call.func:
        case ast.Attribute(ast.Name("busy_files")):
            return False
        case ast.Attribute(ast.Name("os" | "shutil"), "replace" | "remove" | "move"):
            return True
        case ast.Attribute(_, "replace"):
            # That of text takes two.
            return len(call.args) == 1 and not call.keywords
        case ast.Attribute(_, name):
            return name in ("rename", "unlink", "rmdir", "rmtree")
    return False


def test_nothing_else_renames_or_removes_files():
    found = [
        f"{file.relative_to(MODULE)}:{node.lineno}"
        for file in MODULE.rglob("*.py")
        if file.name != "busy_files.py"
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and renames_or_removes(node)
    ]
    assert found == []
