"""Build the archives for "Install from file" in Slicer's Extensions Manager.

It needs neither Slicer nor any package. docs/packaging.md explains the layouts.
"""

import argparse
import io
import json
import re
import runpy
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "HolisticConsistency"
MODULE = ROOT / NAME
# Slicer's releases, as (version, revision): 5.10.0, and 5.12.0 to 5.12.4.
RELEASES = (("5.10", 34045), *(("5.12", number) for number in (34621, 34624, 34625, 34627, 34645)))
# Slicer wants one folder around everything. Its name is short, for Windows' limit on paths.
TOP = "package"

# A path in the archive -> its content.
Files = dict[str, bytes]


def build(out: Path, releases: Iterable[tuple[str, int]]) -> list[Path]:
    version = runpy.run_path(str(MODULE / "holistic_consistency/core/version.py"))["VERSION"]
    module, description = module_files(), describe(version)
    anywhere: Files = {}
    macos: Files = {}
    for slicer, revision in releases:
        tree = {
            f"share/Slicer-{slicer}/{NAME}.s4ext": description,
            f"share/Slicer-{slicer}/{NAME}/LICENSE": (ROOT / "LICENSE").read_bytes(),
            **under(f"lib/Slicer-{slicer}/qt-scripted-modules", module),
        }
        anywhere |= under(TOP, tree)
        macos |= under(f"{TOP}/Slicer.app/Contents/Extensions-{revision}/{NAME}", tree)
    archives = {
        out / f"{NAME}-{version}-windows-linux.zip": as_zip(anywhere),
        out / f"{NAME}-{version}-macos.tar.gz": as_tar(macos),
    }
    out.mkdir(parents=True, exist_ok=True)
    for path, content in archives.items():
        unfinished = path.with_name(f".{path.name}")
        unfinished.write_bytes(content)
        unfinished.replace(path)
    return list(archives)


def module_files() -> Files:
    """Those that Slicer's own build would ship."""
    cmake = (MODULE / "CMakeLists.txt").read_text(encoding="utf-8")
    lists = re.findall(r"set\(MODULE_PYTHON_(?:SCRIPTS|RESOURCES)\s([^)]*)\)", cmake)
    return {name: (MODULE / name).read_bytes() for name in " ".join(lists).split()}


def describe(version: str) -> bytes:
    """The .s4ext file. Each line is a key, a space and a value."""
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    stated = dict(re.findall(r'set\(EXTENSION_(\w+) "([^"]*)"\)', cmake))
    entry = json.loads((ROOT / "Resources" / f"{NAME}.json").read_bytes())
    keys = ("depends", "contributors", "description", "homepage", "iconurl")
    fields = {"scmrevision": version, "category": entry["category"]}
    fields |= {key: stated[key.upper()] for key in keys}
    return "".join(f"{key} {value}\n" for key, value in fields.items() if value).encode()


def under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def as_zip(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, time.localtime()[:6])
            # A plain file that every user of this Slicer can read.
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def as_tar(files: Files) -> bytes:
    """Repeats are hard links, so a further release adds almost nothing."""
    buffer, first = io.BytesIO(), dict[bytes, str]()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mtime = int(time.time())
            if first.setdefault(content, name) == name:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                entry.type, entry.linkname = tarfile.LNKTYPE, first[content]
                archive.addfile(entry)
    return buffer.getvalue()


def release(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(\d+\.\d+)(?:\.\d+)?:r?(\d+)", text)):
        raise argparse.ArgumentTypeError(
            f"write a version and its revision, such as 5.12.3:34627, not {text!r}"
        )
    return match[1], int(match[2])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python run.py archive", description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=ROOT / "dist", metavar="DIR", help="by default dist/"
    )
    parser.add_argument(
        "--slicer",
        type=release,
        action="append",
        default=[],
        metavar="VERSION:REVISION",
        help="a further release to serve, as Slicer's Help > About names it",
    )
    options = parser.parse_args()
    try:
        print(*build(options.out, [*RELEASES, *options.slicer]), sep="\n")
    except OSError as error:
        sys.exit(
            f"{error.filename or options.out} can't be used ({error.strerror}). Check that the "
            "clone is whole, and that --out is a folder that can be written."
        )


if __name__ == "__main__":
    main()
