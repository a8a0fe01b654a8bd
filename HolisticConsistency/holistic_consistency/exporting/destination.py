"""The export's folder. It never overwrites a stranger's file, and never keeps an outdated mask."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from holistic_consistency import busy_files
from holistic_consistency.errors import InputError
from holistic_consistency.images.structure import Structure
from holistic_consistency.long_paths import reachable
from holistic_consistency.results.files import explained_write_errors, read_json, write_json

MANIFEST = "export.json"


class Destination:
    """export.json lists the files that an export may replace or remove."""

    def __init__(
        self, folder: Path, planned: Collection[str], structures: Sequence[Structure]
    ) -> None:
        self._folder = folder
        self._labels = {structure.name: list(structure.labels) for structure in structures}
        path = folder / MANIFEST
        earlier = (
            {str(name) for name in read_json(path).get("files", ())} if path.exists() else set()
        )
        for name in sorted(set(planned) - earlier):
            if reachable(folder / name).exists():
                raise InputError(
                    f"{folder / name} exists, and no export wrote it. Choose another folder."
                )
        inside = {
            name for name in earlier if (folder / name).resolve().is_relative_to(folder.resolve())
        }
        self._ours = inside | set(planned)
        # Listed before they are written, so that an interrupted export can be run again.
        self._list(self._ours, {})

    def keep_only(self, written: Collection[str], cases: Mapping[str, Any]) -> None:
        with explained_write_errors(self._folder):
            for name in self._ours - set(written):
                busy_files.remove(self._folder / name)
        self._list(written, cases)

    def _list(self, files: Collection[str], cases: Mapping[str, Any]) -> None:
        content = {"labels": self._labels, "files": sorted(files), "cases": cases}
        write_json(self._folder / MANIFEST, content)


def file_sha256(path: Path) -> str:
    with reachable(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
