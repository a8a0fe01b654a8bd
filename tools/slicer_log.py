"""The errors in Slicer's log that are ours."""

import re

# An entry begins with its level and its origin, such as [ERROR][VTK], and can have many lines.
_ENTRY = re.compile(r"^(?=\[[A-Z]+\]\[[^]]*\] )", re.MULTILINE)
_ERROR = re.compile(r"\[(ERROR|CRITICAL|FATAL)\]")
_TEST = re.compile(r" - Starting test (.*)")
_OURS = re.compile("holistic_?consistency", re.IGNORECASE)


def our_errors(log: str) -> list[str]:
    """All from the first test on. Before it, Slicer's start has errors of its own."""
    errors, test = [], None
    for entry in _ENTRY.split(log):
        if _ERROR.match(entry):
            if test or _OURS.search(entry):
                errors.append(f"{test or 'At the start'}: {entry.strip()}")
        elif started := _TEST.search(entry):
            test = started[1]
    return errors
