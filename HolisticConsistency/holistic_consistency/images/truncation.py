"""Telling a file that was cut short. ITK fills a NIfTI file up with zeros, and says nothing."""

import gzip
import io
import re
import zlib
from pathlib import Path

_GZIP = b"\x1f\x8b"
_CHUNK_BYTES = 2**20


def nifti_is_whole(path: Path, size: int) -> bool:
    """`size` is that of the header and the voxels, uncompressed."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == _GZIP:
            return _gzip_is_whole(file, size)
        return file.seek(0, io.SEEK_END) >= size


def nrrd_is_whole(path: Path, size: int) -> bool:
    """`size` is that of the voxels. Only compressed ones are in doubt: ITK counts the others."""
    with path.open("rb") as file:
        is_compressed = False
        for line in file:
            if not line.strip():
                return not is_compressed or _gzip_is_whole(file, size)
            if re.match(rb"data ?file:|line ?skip: *[1-9]", line):
                # The voxels lie elsewhere.
                break
            is_compressed |= bool(re.match(rb"encoding: *gz", line))
    return True


def _gzip_is_whole(file: io.BufferedReader, size: int) -> bool:
    start = file.tell()
    # A stream ends with its length, which saves unpacking a large scan twice.
    file.seek(max(start, file.seek(0, io.SEEK_END) - 4))
    if file.read() == (size % 2**32).to_bytes(4, "little"):
        return True
    # It may be several streams, or hold more than the voxels.
    file.seek(start)
    found = 0
    try:
        with gzip.GzipFile(fileobj=file) as stream:
            while chunk := stream.read1(_CHUNK_BYTES):
                found += len(chunk)
    except (EOFError, zlib.error):
        return False
    except gzip.BadGzipFile as error:
        # Stray bytes after the stream do no harm, unlike a wrong checksum.
        return found >= size and "Not a gzipped file" in str(error)
    return found >= size
