"""An arm64 Python for the engine on Apple silicon. Slicer's own is for Intel, which torch left."""

import sys
from collections.abc import Sequence
from pathlib import Path

# Slicer's version, so that one folder of wheels suits any Mac.
VERSION = "{}.{}".format(*sys.version_info)
# Those of python.org and of Homebrew, which are always native.
PLACES: Sequence[Path] = (
    Path(f"/Library/Frameworks/Python.framework/Versions/{VERSION}/bin/python{VERSION}"),
    Path(f"/opt/homebrew/bin/python{VERSION}"),
)
# It knows the addresses and the checksums of Python's standalone builds.
DOWNLOADER = "uv>=0.8"
INSTALL_IT = f"Install Python {VERSION} from python.org, then set up the engine again."
_INSIDE = ".python"


def installed() -> Path | None:
    return next((place for place in PLACES if place.is_file()), None)


def download_command(downloader: Path, engine: Path) -> list[str]:
    """It changes nothing outside the engine's folder."""
    options = ["--install-dir", str(engine / _INSIDE), "--no-bin", "--no-cache"]
    wanted = f"cpython-{VERSION}-macos-aarch64-none"
    return [str(downloader / "bin" / "uv"), "python", "install", *options, wanted]


def downloaded(engine: Path) -> Path | None:
    return next((engine / _INSIDE).glob(f"cpython-{VERSION}.*/bin/python{VERSION}"), None)
