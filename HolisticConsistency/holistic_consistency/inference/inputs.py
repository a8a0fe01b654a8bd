"""From what the user names to a list of cases."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.reading import is_image_file, name_without_extensions
from holistic_consistency.inference.settings import CaseInput


def find_cases(inputs: Sequence[Path], masks: Path | None = None) -> list[CaseInput]:
    """Each input is an image, a folder of images or a CSV. `masks` is a file or a folder."""
    if not inputs:
        raise InputError("No scan was given. Name an image, a folder of images or a CSV.")
    if not any(path.exists() for path in inputs):
        raise InputError(f"{inputs[0]} does not exist. Check the path.")
    cases = list(dict.fromkeys(case for path in inputs for case in _cases_in(path.absolute())))
    return _with_masks(cases, masks.absolute()) if masks else cases


def _cases_in(path: Path) -> list[CaseInput]:
    if path.suffix.lower() == ".csv":
        return _read_manifest(path)
    files = [path]
    if path.is_dir():
        files = [file for file in _images_in(path) if not file.name.lower().endswith(".seg.nrrd")]
        if not files:
            raise InputError(f"{path} holds only segmentations. Give it with --masks.")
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
    scans = {image for case in cases for image in case.images}
    files = defaultdict(list)
    for path in _images_in(masks):
        if path not in scans:
            files[name_without_extensions(path)].append(path)
    by_name = {name: paths[0] for name, paths in files.items()}
    for name, count in Counter(case.name for case in cases if not case.mask).items():
        if count > 1:
            raise InputError(
                f"{count} scans are named {name}, so {masks} can't say which mask is whose. "
                "List each scan with its mask in a CSV."
            )
        if len(files[name]) > 1:
            listed = " and ".join(path.name for path in files[name])
            raise InputError(f"{masks} holds {listed}. Keep only the mask that is to be judged.")
    # A case with no mask keeps a path that doesn't exist, so it fails and is never given ours.
    return [
        replace(case, mask=case.mask or by_name.get(case.name, masks / f"{case.name}.seg.nrrd"))
        for case in cases
    ]
