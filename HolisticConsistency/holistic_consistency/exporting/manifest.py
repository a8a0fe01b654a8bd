"""export.json: who wrote each file of an export, and what it held."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from holistic_consistency.errors import StorageError
from holistic_consistency.estimation.typed import from_fields
from holistic_consistency.long_paths import reachable
from holistic_consistency.results.files import damaged, read_json, write_json

MANIFEST = "export.json"
CASES_TABLE = "cases.csv"
DECISION_LOG = "decisions.csv"
_REMEDY = "export into another folder"
_CASE_FILE = re.compile(
    r"imagesTr/([^/]+)_\d{4}\.nii\.gz|(?:labelsTr/)?([^/]+)\.(?:nii\.gz|seg\.nrrd|dcm)"
)


@dataclass(frozen=True)
class Entry:
    """One exported case. docs/exporting.md describes each field."""

    file: str
    status: str
    edited: bool
    scan_sha256: str
    sha256: str
    results_id: str = ""
    decision: str | None = None
    images: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ()

    @property
    def hashes(self) -> dict[str, str]:
        """By file. The mask comes last, so that it is never there without its images."""
        return {**self.images, self.file: self.sha256}


@dataclass
class Manifest:
    labels: dict[str, list[int]] = field(default_factory=dict)
    cases: dict[str, Entry] = field(default_factory=dict)
    # The files of cases that were exported before hashes were kept.
    unhashed: dict[str, list[str]] = field(default_factory=dict)
    # The hashes that each table may have: the one that was written last, and the one before.
    tables: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Without cases whose files have all gone, and files that lie outside the folder."""
        path = folder / MANIFEST
        if not reachable(path).exists():
            return cls()
        try:
            return cls._from_json(folder, read_json(path, _REMEDY))
        except (AttributeError, TypeError, ValueError) as error:
            raise damaged(path, f"a field is missing or wrong: {error}", _REMEDY) from error

    @classmethod
    def _from_json(cls, folder: Path, content: Mapping[str, Any]) -> "Manifest":
        labels = {name: list(map(int, own)) for name, own in content.get("labels", {}).items()}
        manifest = cls(labels, _entries(content.get("cases", {})))
        for case, entry in _entries(content.get("pending", {})).items():
            manifest.settle(folder, case, entry)
        manifest.cases = {
            case: entry
            for case, entry in manifest.cases.items()
            if all(_case_of(name) for name in entry.hashes)
            and any(reachable(folder / name).exists() for name in entry.hashes)
        }
        hashed = {name for entry in manifest.cases.values() for name in entry.hashes}
        for name in content.get("files", ()):
            if not (owner := _case_of(name)):
                manifest.tables[name] = list(content.get("tables", {}).get(name, ()))
            elif name not in hashed and reachable(folder / name).exists():
                manifest.unhashed.setdefault(owner, []).append(name)
        return manifest

    def write(self, folder: Path, pending: Mapping[str, Entry] | None = None) -> None:
        """`pending` are about to be moved into place. After a kill, hashes tell which were."""
        cases = dict(sorted({**(pending or {}), **self.cases}.items()))
        content: dict[str, Any] = {
            "labels": self.labels,
            "files": sorted({*self.case_files(), *self.tables}),
            "cases": {case: asdict(entry) for case, entry in cases.items()},
            "tables": self.tables,
        }
        if pending:
            content["pending"] = {case: asdict(entry) for case, entry in pending.items()}
        write_json(folder / MANIFEST, content)

    def files_of(self, case: str) -> list[str]:
        hashed = self.cases[case].hashes if case in self.cases else ()
        return [*hashed, *self.unhashed.get(case, ())]

    def case_files(self) -> list[str]:
        return [name for case in {*self.cases, *self.unhashed} for name in self.files_of(case)]

    def settle(self, folder: Path, case: str, new: Entry) -> None:
        """Record a case of which only some files may have been replaced."""
        old = self.cases.get(case, new)
        landed = {
            name: sha256
            for name, sha256 in new.hashes.items()
            if (found := file_sha256(folder / name)) == sha256
            # Its name was free, so it has been changed since it landed.
            or (found and name not in old.hashes)
        }
        entry = new if new.file in landed else old
        others = {
            name: sha256
            for name, sha256 in (old.hashes | landed).items()
            if name != entry.file and reachable(folder / name).exists()
        }
        self.cases[case] = replace(entry, images=others)


def file_sha256(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        with reachable(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StorageError(
            f"{path} can't be read ({error.strerror}). Check its permissions."
        ) from error


def _entries(content: Mapping[str, Any]) -> dict[str, Entry]:
    return {case: from_fields(Entry, entry) for case, entry in content.items()}


def _case_of(name: str) -> str | None:
    found = None if re.search(r"[\\:]", name) else _CASE_FILE.fullmatch(name)
    return (found[1] or found[2]) if found else None
