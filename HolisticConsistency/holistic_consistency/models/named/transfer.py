"""Downloading and copying a model's files. No other code of keeping a model uses the network."""

import contextlib
import hashlib
import http.client
import os
import re
import shutil
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from holistic_consistency.core.errors import InputError, ModelError, StorageError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.progress import Progress
from holistic_consistency.core.version import VERSION
from holistic_consistency.models.archive import Place
from holistic_consistency.models.limits import MAX_ZIP_BYTES, check_unpacked_size
from holistic_consistency.models.named.contents import Contents

_BLOCK = 2**20
SILENT_SECONDS = 60.0
_BY_HAND = "download it in a browser and add that file"
_WEIGHTS = (".pth", ".pt", ".pt2", ".safetensors")


def download(url: str, file: Path, progress: Progress) -> None:
    """Raises ModelError with a next step, and never with the query of the address."""
    shown = shown_url(url)
    parts, safe = urlsplit(url), "%/:=&?~+!$,;'@()*[]"
    address = parts._replace(path=quote(parts.path, safe), query=quote(parts.query, safe)).geturl()
    request = urllib.request.Request(
        address, headers={"User-Agent": f"holistic-consistency/{VERSION}"}
    )
    progress(0.0, f"Connecting to {parts.hostname}")
    try:
        # A new opener reads the proxy settings as they are now.
        with urllib.request.build_opener().open(request, timeout=SILENT_SECONDS) as response:
            _save(response, file, shown, progress)
    except urllib.error.HTTPError as error:
        error.close()
        check = "the login in your proxy settings" if error.code == 407 else "the address"
        raise ModelError(
            f"{shown} can't be downloaded: the answer was {error.code} {error.reason}. "
            f"Check {check}, or {_BY_HAND}."
        ) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None) if type(error) is urllib.error.URLError else error
        advice = "Check the connection and any proxy (HTTPS_PROXY)"
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "If your network inspects traffic, name its certificate in SSL_CERT_FILE"
        raise ModelError(
            f"{shown} can't be downloaded ({cause}). {advice}, or {_BY_HAND}."
        ) from error


def copy_contents(contents: Contents, target: Path, progress: Progress) -> int:
    """Returns the bytes written. They are plain files: no link ties the copy to its source."""
    size, done = sum(map(_size_of, contents.files.values())), 0
    _check_room(size, target.parent)
    with explained_write_errors(target):
        for folder in contents.folders:
            (target / folder).mkdir(parents=True, exist_ok=True)
    for path, origin in contents.files.items():
        with _writer(target / path) as write:
            if isinstance(origin, bytes):
                write(origin)
                done += len(origin)
                continue
            with origin.open("rb") as stream:
                block = stream.read(_BLOCK)
                # Beside a model's code there may be weights that it never opens.
                if path.endswith(_WEIGHTS) and not contents.runs_code:
                    _check_weights(block, origin)
                while block:
                    write(block)
                    done += len(block)
                    progress(min(done / max(size, 1), 1), f"Copying {size_in_words(size)}")
                    block = stream.read(_BLOCK)
    return done


def size_in_words(size: int) -> str:
    """Bytes as "1.2 GB" or "34.5 MB", in powers of ten."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _check_room(size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise StorageError(
            f"The model needs {size_in_words(size)}, and {folder.parent} has "
            f"{size_in_words(free)} free. Make room, or set HOLISTIC_CONSISTENCY_HOME to a folder "
            "on another disk."
        )


@contextlib.contextmanager
def _writer(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Only a failure to write is explained as one, not a failure of whatever is being read."""

    def write(block: bytes) -> None:
        with explained_write_errors(path):
            file.write(block)

    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb")
    try:
        yield write
        with explained_write_errors(path):
            file.flush()
            os.fsync(file.fileno())
    finally:
        # Closing can fail only after a write has, and that error is on its way.
        with contextlib.suppress(OSError):
            file.close()


def clean_checksum(text: str) -> str:
    """As people paste it: in capitals, after "sha256:", or with the file's name behind it."""
    found = re.fullmatch(r"\s*(?:sha-?256[:=]\s*)?([0-9a-f]{64})(?:\s.*)?", text, re.I | re.S)
    if not found:
        raise InputError(
            f"{text[:80]!r} is not a SHA-256 checksum, which has 64 characters from 0-9 and a-f. "
            "Copy it again from the model's publisher."
        )
    return found[1].lower()


def verify(file: Path, wanted: str, progress: Progress) -> None:
    """Raises ModelError unless the file has the SHA-256 `wanted`, in lower-case hex."""
    digest, size = hashlib.sha256(), file.stat().st_size
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            digest.update(block)
            progress(stream.tell() / size, "Checking the checksum")
    if digest.hexdigest() != wanted:
        raise ModelError(
            f"{file} has the SHA-256 {digest.hexdigest()}, not {wanted}, so it was not used. "
            "Check that the checksum is this file's, and get the file again."
        )


def is_web_page(start: bytes) -> bool:
    """Going by a file's first bytes."""
    return start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<")


def is_url(source: str) -> bool:
    """With any scheme. A Windows drive letter is none."""
    scheme, found, _ = source.partition("://")
    return bool(found) and len(scheme) > 1 and scheme.isalpha()


def shown_url(url: str) -> str:
    """Without its query, which can hold a token. One that can't be fetched is refused."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web:
        raise InputError(f"That is not an http or https address. Correct it, or {_BY_HAND}.")
    if "@" in parts.netloc:
        raise InputError(f"An address with a login is not supported. Instead, {_BY_HAND}.")
    return parts._replace(query="", fragment="").geturl()


def _save(response: http.client.HTTPResponse, file: Path, shown: str, progress: Progress) -> None:
    stated = response.headers.get("Content-Length", "")
    size, done = int(stated) if stated.isdecimal() else 0, 0
    _check_room(size, file.parent)
    with _writer(file) as write:
        while block := response.read1(_BLOCK):
            if not done and is_web_page(block):
                raise ModelError(
                    f"{shown} gave a web page, not a model. It may be a login, a proxy's notice "
                    f"or a page about the file. Give the file's direct address, or {_BY_HAND}."
                )
            done += len(block)
            check_unpacked_size(max(size, done), MAX_ZIP_BYTES, shown)
            write(block)
            of_all = f" of {size_in_words(size)}" if size else ""
            progress(done / size if size else 0.0, f"Downloading: {size_in_words(done)}{of_all}")
    if done < size:
        raise ModelError(
            f"The download of {shown} broke off after {done:,} of {size:,} bytes. "
            f"Try again, or {_BY_HAND}."
        )


def _size_of(origin: Place | bytes) -> int:
    if isinstance(origin, bytes):
        return len(origin)
    if isinstance(origin, Path):
        return origin.stat().st_size
    return origin.root.getinfo(origin.at).file_size


def _check_weights(start: bytes, file: Place) -> None:
    if not start:
        raise ModelError(f"{file} is empty. Copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(
            f"{file} is a Git LFS pointer, not the weights. Run `git lfs pull` in its repository."
        )
