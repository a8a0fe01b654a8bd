"""nnU-Net's naming, in which case_0000.nii.gz and case_0001.nii.gz are two channels of one scan."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from holistic_consistency.images.reading import name_without_extensions
from holistic_consistency.inference.settings import CaseInput

# Numbers that run higher count scans or frames, as in amos_0017.
_MAX_CHANNELS = 16


def cases_of_files(files: Sequence[Path]) -> list[CaseInput]:
    """A case for each file, or for each set of channels. A missing channel keeps its place."""
    numbers = defaultdict(set)
    for file in files:
        if (number := channel_number(file)) is not None:
            numbers[channel_file(file, 0)].add(number)
    counts: dict[Path, int] = defaultdict(int)
    for first, own in numbers.items():
        if 0 in own and max(own) < _MAX_CHANNELS:
            counts[first.parent] = max(counts[first.parent], max(own) + 1)
    cases = []
    for file in files:
        name, images = name_without_extensions(file), [file]
        if channel_number(file) is not None:
            last = max(numbers[channel_file(file, 0)])
            if last < counts[file.parent]:
                name, images = name[:-5], [channel_file(file, n) for n in range(last + 1)]
        cases.append(CaseInput(name, tuple(images)))
    return list(dict.fromkeys(cases))


def channel_number(path: Path) -> int | None:
    match = re.fullmatch(r".+_([0-9]{4})", name_without_extensions(path))
    return int(match[1]) if match else None


def channel_file(path: Path, number: int) -> Path:
    """The file of another channel of the same scan."""
    name = name_without_extensions(path)
    return path.with_name(f"{name[:-4]}{number:04}{path.name[len(name) :]}")
