"""Making errors safe to paste in public.

A patient's name can't be recognised, so nothing here looks for one. What is known to be harmless
is kept, and the rest goes.
"""

import re

from holistic_consistency.results.sharing import PACKAGE, our_files, pieces_of

GAP = "..."
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in ([\w<>]+)$', re.M)
_FRAMES_SHOWN = 6
_PROGRAM_FILE = re.compile(r"(?:[\w.+-]+\.(?:dll|so|dylib|pyd|py|exe)|python[\d.]*)\b", re.I)


def in_our_words(message: str) -> str:
    """Only the phrases that stand in this package's source. All that was filled in goes."""
    kept = (
        text if is_ours or not text.strip(" .,:;()\n") else f" {GAP} "
        for text, is_ours in pieces_of(message)
    )
    return " ".join("".join(kept).split())


def places_in(log: str) -> list[str]:
    """The last steps of a log's tracebacks that lie in this package, without their messages."""
    places = []
    for path, line, function in _FRAME.findall(log):
        inner = path.replace("\\", "/").rpartition(f"/{PACKAGE.name}/")[2]
        if inner in our_files():
            places.append(f"{inner}:{line} in {function}")
    return places[-_FRAMES_SHOWN:]


def without_folders(text: str) -> str:
    """For what a library says as it loads. It has seen no scan, but names where it is installed.

    Folder names can hold spaces, so all goes from the first path to the last.
    """
    paths = re.search(r"[^\s(]*[\\/](?:.*[\\/])?", text, re.S)
    if not paths:
        return text
    rest = text[paths.end() :]
    return f"{text[: paths.start()]}{GAP}{rest if _PROGRAM_FILE.match(rest) else ''}"
