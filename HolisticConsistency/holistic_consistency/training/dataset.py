"""Finding the scans and label maps of a training set, and reading them."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import MAX_LABEL
from holistic_consistency.images.mask_sources import read_labels
from holistic_consistency.images.pictures import is_picture, with_channels
from holistic_consistency.images.reading import is_image_file, name_without_extensions, read_image


@dataclass(frozen=True)
class LabelledCase:
    """`images` holds one file, or one for each channel."""

    name: str
    images: tuple[Path, ...]
    labels: Path

    def read(self) -> tuple[Image, np.ndarray]:
        """The scan and its [k, j, i] label map, checked to be usable and on one grid."""
        channels = [read_image(path) for path in self.images]
        labels = read_labels(self.labels)[0] if is_picture(self.labels) else read_image(self.labels)
        for path, channel in zip(self.images, channels, strict=True):
            if not channel.grid.matches(labels.grid):
                raise InputError(
                    f"{self.labels} and {path} differ in size, spacing or position. "
                    "Save the labels on the scan's own grid."
                )
            if not np.isfinite(channel.voxels).all():
                raise InputError(f"{path} has NaN or infinite voxels. Replace them first.")
            if channel.voxels.min() == channel.voxels.max():
                raise InputError(f"{path} is blank: all its voxels are equal. Export it again.")
        if min(labels.grid.shape[1:]) == 1:
            raise InputError(
                f"{self.images[0]} is one voxel wide or high. Save a slice as a 2D image."
            )
        # A picture loses its alpha, and is grey unless it has some colour.
        voxels = np.concatenate(
            [
                with_channels(channel.voxels, 1) if is_picture(path) else channel.voxels
                for path, channel in zip(self.images, channels, strict=True)
            ]
        )
        return Image(voxels, channels[0].grid), _label_map(labels.voxels, self.labels)


@dataclass(frozen=True)
class Dataset:
    """The names of labels and channels are known only where a dataset.json gives them."""

    folder: Path
    cases: tuple[LabelledCase, ...]
    label_names: dict[int, str] | None = None
    channel_names: tuple[str, ...] | None = None


def find_dataset(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"The training set {folder} is not a folder. Check the path.")
    if (folder / "imagesTr").is_dir() and (folder / "labelsTr").is_dir():
        label_names, channel_names = _read_names(folder / "dataset.json")
        suffixes = [f"_{n:04d}" for n in range(len(channel_names))]
        cases = _paired(folder / "imagesTr", folder / "labelsTr", suffixes)
        return Dataset(folder, cases, label_names, channel_names)
    if (folder / "images").is_dir() and (folder / "labels").is_dir():
        return Dataset(folder, _paired(folder / "images", folder / "labels", [""]))
    raise InputError(
        f"{folder} is not a training set. It needs the folders images and labels, "
        "or nnU-Net's imagesTr, labelsTr and dataset.json."
    )


def _paired(images: Path, labels: Path, suffixes: list[str]) -> tuple[LabelledCase, ...]:
    scans, cases = _files_by_name(images), []
    if all(is_picture(path) and name.endswith(suffixes[0]) for name, path in scans.items()):
        # nnU-Net keeps red, green and blue in the first channel's file.
        suffixes = suffixes[:1]
    for name, path in _files_by_name(labels).items():
        if missing := [name + suffix for suffix in suffixes if name + suffix not in scans]:
            raise InputError(
                f"{path} has no scan named {missing[0]} in {images}. Add it, or remove the labels."
            )
        cases.append(LabelledCase(name, tuple(scans.pop(name + end) for end in suffixes), path))
    if scans:
        raise InputError(
            f"{next(iter(scans.values()))} has no label map in {labels}. "
            "Add one, or remove the scan."
        )
    return tuple(cases)


def _files_by_name(folder: Path) -> dict[str, Path]:
    paths = sorted(path for path in folder.iterdir() if is_image_file(path))
    if not paths:
        raise InputError(
            f"{folder} holds no NIfTI, NRRD, MetaImage or picture files. Check the path."
        )
    names = [name_without_extensions(path) for path in paths]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} holds {count} files named {name}. Keep one of them.")
    return dict(zip(names, paths, strict=True))


def _read_names(path: Path) -> tuple[dict[int, str], tuple[str, ...]]:
    """The names of the labels, by value, and of the channels."""
    try:
        content = json.loads(path.read_bytes())
        labels, channels = dict(content["labels"].items()), content["channel_names"]
        channel_names = tuple(str(channels[key]) for key in sorted(channels, key=int))
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}). Add it.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not an nnU-Net v2 dataset.json ({error}). "
            'Give it "channel_names" and "labels".'
        ) from error
    values = [str(value) for value in labels.values()]
    plain = all(re.fullmatch(r"[0-9]+", value) for value in values)
    if "ignore" in labels or not plain or len(set(values)) < len(values):
        raise InputError(
            f"{path} must give each structure one label value of its own. "
            "For regions or an ignore label, train with nnU-Net itself."
        )
    if not channel_names:
        raise InputError(f'{path} lists no channels. Add them to "channel_names".')
    return {int(value): name for name, value in labels.items() if int(value)}, channel_names


def _label_map(voxels: np.ndarray, path: Path) -> np.ndarray:
    if len(voxels) > 1:
        raise InputError(f"{path} has {len(voxels)} layers. Save it as one label map.")
    # Written so that NaN fails too.
    if not (voxels.min() >= 0 and voxels.max() <= MAX_LABEL and (np.floor(voxels) == voxels).all()):
        raise InputError(
            f"{path} is not a label map: its values must be whole numbers from 0 to {MAX_LABEL}. "
            "Check that it is the mask, and that it was not interpolated."
        )
    return voxels[0].astype(np.uint16)
