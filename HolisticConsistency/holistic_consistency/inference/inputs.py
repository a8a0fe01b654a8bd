"""From what the user names to a list of cases."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.reading import is_image_file, name_without_extensions
from holistic_consistency.inference.settings import CaseInput

_MAX_NAME_BYTES = 200


def find_cases(inputs: Sequence[Path], masks: Path | None = None) -> list[CaseInput]:
    """Each input is an image, a folder of images or a CSV. `masks` is a file or a folder."""
    if not inputs:
        raise InputError("No scan was given. Name an image, a folder of images or a CSV.")
    if not any(path.exists() for path in inputs):
        raise InputError(f"{inputs[0]} does not exist. Check the path.")
    cases = list(dict.fromkeys(case for path in inputs for case in _cases_in(path.absolute())))
    if masks:
        cases = _with_masks(cases, masks.absolute())
    return _with_distinct_names(cases)


def _cases_in(path: Path) -> list[CaseInput]:
    if path.suffix.lower() == ".csv":
        return _read_manifest(path)
    files = _images_in(path) if path.is_dir() else [path]
    return [CaseInput(name_without_extensions(file), (file,)) for file in files]


def _images_in(folder: Path) -> list[Path]:
    if files := sorted(path for path in folder.iterdir() if is_image_file(path)):
        return files
    raise InputError(f"{folder} holds no image in a supported format. Check the path.")


def _read_manifest(path: Path) -> list[CaseInput]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"{path} can't be read ({error}). Save it as CSV in UTF-8.") from error
    if not rows or not all(row.get("case") and row.get("image") for row in rows):
        raise InputError(f"{path} needs the columns case and image, filled in on every row.")
    return [
        CaseInput(
            row["case"],
            (path.parent / row["image"],),
            mask=path.parent / row["mask"] if row.get("mask") else None,
            subject=row.get("subject") or None,
            source=row.get("source") or None,
        )
        for row in rows
    ]


def _with_masks(cases: list[CaseInput], masks: Path) -> list[CaseInput]:
    if not masks.exists():
        raise InputError(f"{masks} does not exist. Check the path of the masks.")
    if not masks.is_dir():
        if len(cases) > 1:
            raise InputError(
                f"{masks} is one mask, for {len(cases)} scans. Give a folder of masks."
            )
        return [replace(cases[0], mask=masks)]
    by_name = {name_without_extensions(path): path for path in _images_in(masks)}
    for name, count in Counter(case.name for case in cases if not case.mask).items():
        if count > 1:
            raise InputError(
                f"{count} scans are named {name}, so {masks} can't say which mask is whose. "
                "List each scan with its mask in a CSV."
            )
    # A case with no mask keeps a path that doesn't exist, so it fails and is never given ours.
    return [
        replace(case, mask=case.mask or by_name.get(case.name, masks / f"{case.name}.nii.gz"))
        for case in cases
    ]


def _with_distinct_names(cases: list[CaseInput]) -> list[CaseInput]:
    """Names that every file system takes, and keeps apart even if it ignores letter case."""
    counts = Counter(_folder_name(case.name).casefold() for case in cases)
    taken = {name for name, count in counts.items() if count == 1}
    named = []
    for case in cases:
        name = _folder_name(case.name)
        if counts[name.casefold()] > 1:
            name = stem = _folder_name(f"{case.images[0].parent.name}_{name}")
            number = 1
            while name.casefold() in taken:
                number += 1
                name = f"{stem}_{number}"
            taken.add(name.casefold())
        named.append(replace(case, name=name))
    return named


def _folder_name(name: str) -> str:
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "case"
    name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    return f"_{name}" if reserved else name
