"""The export's folder. New files are made in a hidden folder, and moved into place once whole."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from holistic_consistency import busy_files
from holistic_consistency.errors import InputError, StorageError
from holistic_consistency.exporting.manifest import MANIFEST, Entry, Manifest, file_sha256
from holistic_consistency.long_paths import reachable
from holistic_consistency.results.files import explained_write_errors, unique_name


class Destination:
    def __init__(self, folder: Path, own_id: str) -> None:
        self.folder = folder
        self._seen = file_sha256(folder / MANIFEST)
        self.manifest = Manifest.read(folder)
        self._prefix = f".unfinished-{own_id}-"
        self.stage = folder / f"{self._prefix}{unique_name()[-8:]}"

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        """It also clears away what a killed export of the same result folder left."""
        for pattern in (f"{self._prefix}*", f".{'[0-9a-f]' * 8}.{MANIFEST}"):
            for leftover in reachable(self.folder).glob(pattern):
                busy_files.discard(leftover)
        with explained_write_errors(self.folder):
            reachable(self.stage).mkdir(parents=True)
        try:
            yield
        finally:
            busy_files.discard(self.stage)

    def refuse_strangers(self, names: Iterable[str], ours: Iterable[str]) -> None:
        for name in sorted(set(names) - set(ours)):
            if reachable(self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} exists, and no export wrote it. Choose another folder."
                )

    def staged_hashes(self, names: Iterable[str]) -> dict[str, str]:
        return {name: file_sha256(self.stage / name) or "" for name in names}

    def announce(self, pending: Mapping[str, Entry] | None = None) -> None:
        """Write the manifest. It comes before the files, so that none is ever unaccounted for."""
        if file_sha256(self.folder / MANIFEST) != self._seen:
            raise StorageError(f"Another export has written to {self.folder} meanwhile. Try again.")
        self.manifest.write(self.folder, pending)
        self._seen = file_sha256(self.folder / MANIFEST)

    def place(self, case: str, entry: Entry) -> None:
        """Move an announced case into place, and remove its files in any other format."""
        outdated = set(self.manifest.files_of(case)) - set(entry.hashes)
        try:
            for name in entry.hashes:
                self._move(name)
            self._remove(outdated)
        except StorageError:
            self.manifest.settle(self.folder, case, entry)
            raise
        self.manifest.cases[case] = entry

    def withdraw(self, case: str) -> None:
        self._remove(self.manifest.files_of(case))
        del self.manifest.cases[case]

    def is_as_written(self, table: str) -> bool:
        return file_sha256(self.folder / table) in (*self.manifest.tables.get(table, ()), None)

    def place_tables(self, names: Sequence[str], outdated: Iterable[str]) -> None:
        """One that someone changed is kept under another name."""
        tables = self.manifest.tables
        for name in outdated:
            if name in tables and self.is_as_written(name):
                self._remove([name])
                del tables[name]
        for name, new in self.staged_hashes(names).items():
            path = self.folder / name
            old = file_sha256(path)
            if old != new and not self.is_as_written(name):
                with explained_write_errors(path):
                    busy_files.rename(path, path.with_stem(f"{path.stem}-before-{unique_name()}"))
                old = None
            tables[name] = [new] if old in (new, None) else [new, str(old)]
        self.announce()
        for name in names:
            self._move(name)

    def _move(self, name: str) -> None:
        with explained_write_errors(self.folder / name):
            reachable((self.folder / name).parent).mkdir(exist_ok=True)
            busy_files.replace(self.stage / name, self.folder / name)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with explained_write_errors(self.folder / name):
                busy_files.remove(self.folder / name)
