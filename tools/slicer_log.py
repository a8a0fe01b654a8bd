"""The errors in Slicer's log that are ours."""

import re
from collections import Counter

# An entry begins with its level and its origin, such as [ERROR][VTK], and can have many lines.
_ENTRY = re.compile(r"^(?=\[[A-Z]+\]\[[^]]*\] )", re.MULTILINE)
_ERROR = re.compile(r"\[(ERROR|CRITICAL|FATAL)\]")
_TEST = re.compile(r" - Starting test (.*)")
_VARYING = re.compile(r" \d\d\.\d\d\.\d{4} [\d:]{8}| ?\(0x[0-9a-f]+\)")
_OURS = re.compile("holistic_?consistency", re.IGNORECASE)


def our_errors(log: str) -> Counter[str]:
    """All from the first test on, with their counts. Slicer's start has errors of its own."""
    errors, test = Counter[str](), None
    for entry in _ENTRY.split(log):
        if _ERROR.match(entry):
            if test or _OURS.search(entry):
                errors[f"{test or 'At the start'}: {_VARYING.sub('', entry).strip()}"] += 1
        elif started := _TEST.search(entry):
            test = started[1]
    return errors
