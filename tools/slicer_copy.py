"""A throw-away twin of a Slicer, which takes all that would be written to the user's own.

Slicer keeps extensions and their settings in its own folder, and no option moves them all.
With a Slicer.ini there, it keeps the other settings there too.
"""

import configparser
import os
import shutil
from pathlib import Path

_LAUNCHER_SETTINGS = "SlicerLauncherSettings.ini"


class SlicerError(Exception):
    """Its message is for the user."""


def copy_slicer(executable: Path, folder: Path) -> Path:
    """Returns the twin's executable. It has none of the user's settings or extensions."""
    executable = _find(executable)
    # On macOS it is Slicer.app/Contents/MacOS/Slicer.
    is_bundle = executable.parent.name == "MacOS"
    home = executable.parents[1] if is_bundle else executable.parent
    top = home.parent if is_bundle else home
    organization = _organization(home, executable)
    twin = folder / ("Slicer.app" if is_bundle else "Slicer")
    if twin.resolve().is_relative_to(top):
        raise SlicerError(f"The folder for temporary files must not lie inside {top}.")

    def users_own(parent: str, names: list[str]) -> list[str]:
        own = [name for name in names if name == organization or name.startswith("Extensions-")]
        return own if Path(parent) == home else []

    def link(source: str, target: str) -> None:
        if source.endswith("LauncherSettings.ini"):
            # Those of a build tree name its folder in full.
            text = Path(source).read_bytes()
            old, new = (os.fsencode(path.as_posix()) for path in (top, twin))
            Path(target).write_bytes(text.replace(old, new))
            return
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    shutil.copytree(top, twin, symlinks=True, ignore=users_own, copy_function=link)
    _write_settings(twin / home.relative_to(top) / organization, folder)
    return twin / executable.relative_to(top)


def _find(given: Path) -> Path:
    path = Path(shutil.which(given) or given).expanduser().resolve()
    inside = (path / name for name in ("Contents/MacOS/Slicer", "Slicer.exe", "Slicer"))
    if found := next((one for one in (path, *inside) if one.is_file()), None):
        return found
    raise SlicerError(f"There is no Slicer at {given}.")


def _organization(home: Path, executable: Path) -> str:
    """The name of the folder in which Slicer keeps what is the user's."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    if not settings.read([home / "bin" / _LAUNCHER_SETTINGS, home / _LAUNCHER_SETTINGS], "utf-8"):
        raise SlicerError(
            f"{executable} is not Slicer's launcher: it has no {_LAUNCHER_SETTINGS} beside it. "
            "Name the file Slicer, Slicer.exe or Slicer.app of an installed Slicer."
        )
    return settings.get("Application", "organizationName", fallback="slicer.org")


def _write_settings(where: Path, folder: Path) -> None:
    where.mkdir()
    (where / "Slicer.ini").write_text(
        "[General]\n"
        f'DefaultScenePath="{(folder / "Documents").as_posix()}"\n'
        "[Cache]\n"
        f'Path="{(folder / "cache").as_posix()}"\n'
        "[ApplicationUpdate]\n"
        "AutoUpdateCheck=false\n",
        encoding="utf-8",
    )
