"""Reading an image in any supported format."""

from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.image import Image, check_grid
from holistic_consistency.images.itk_files import read_with_itk

_NIFTI_EXTENSIONS = (".nii.gz", ".nii")
IMAGE_EXTENSIONS = (*_NIFTI_EXTENSIONS, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")


def is_image_file(path: Path) -> bool:
    """Whether the name is that of a supported image. Hidden files are not."""
    return not path.name.startswith(".") and path.name.lower().endswith(IMAGE_EXTENSIONS)


def name_without_extensions(path: Path) -> str:
    for extension in IMAGE_EXTENSIONS:
        if path.name.lower().endswith(extension):
            return path.name[: -len(extension)]
    return path.stem


def read_image(path: Path) -> Image:
    """Read a scan or a mask. NIfTI needs nibabel, so Slicer's process uses `read_with_itk`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.name.lower().endswith(IMAGE_EXTENSIONS):
        raise InputError(
            f"{path} is not a supported image. Use one of {', '.join(IMAGE_EXTENSIONS)}."
        )
    if path.name.lower().endswith(_NIFTI_EXTENSIONS):
        from holistic_consistency.images.nifti import read_nifti

        return read_nifti(path)
    image = read_with_itk(path)
    check_grid(path, image.grid)
    return image
