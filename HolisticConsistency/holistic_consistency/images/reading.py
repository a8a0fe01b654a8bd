"""Reading an image in any supported format."""

from pathlib import Path

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.bundled_reading import (
    NIFTI_EXTENSIONS,
    VOLUME_EXTENSIONS,
    is_dicom,
    read_with_bundled,
)
from holistic_consistency.images.image import Image, check_grid
from holistic_consistency.images.pictures import PICTURE_EXTENSIONS

IMAGE_EXTENSIONS = (*VOLUME_EXTENSIONS, *PICTURE_EXTENSIONS)


def read_image(path: Path, series: str | None = None) -> Image:
    """Read a scan or a mask from a file or a DICOM folder. `series` is as in `chosen_series`.

    Raises InputError if it is missing, damaged, too large or sheared. NIfTI needs nibabel, so
    Slicer's process uses `read_with_bundled`.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.name.lower().endswith(IMAGE_EXTENSIONS) and not is_dicom(path):
        raise InputError(
            f"{path} is not a supported image. Use DICOM, or one of {', '.join(IMAGE_EXTENSIONS)}."
        )
    if path.name.lower().endswith(NIFTI_EXTENSIONS) and not path.is_dir():
        from holistic_consistency.images.nifti import read_nifti

        return read_nifti(path)
    image = read_with_bundled(path, series)
    check_grid(path, image.grid)
    return image


def is_image_file(path: Path) -> bool:
    """Whether the name is that of a supported image, other than DICOM. Hidden files are not."""
    return not path.name.startswith(".") and path.name.lower().endswith(IMAGE_EXTENSIONS)


def name_without_extensions(path: Path) -> str:
    """A case's name, from its file or folder.

    >>> name_without_extensions(Path("a.1.nii.gz")), name_without_extensions(Path("1.2.840"))
    ('a.1', '1.2.840')
    """
    for extension in (*IMAGE_EXTENSIONS, ".seg.dcm", ".dcm", ".ima"):
        if path.name.lower().endswith(extension):
            return path.name[: -len(extension)]
    # In the names of folders and DICOM files, a dot starts no extension.
    return path.name
