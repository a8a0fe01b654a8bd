"""Reading a scan with the libraries that Slicer bundles: SimpleITK, pydicom and Pillow.

pydicom is imported on first use, since it would slow the opening of the module.
"""

from pathlib import Path

from holistic_consistency.images.image import Image
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.images.pictures import is_picture, read_picture

NIFTI_EXTENSIONS = (".nii.gz", ".nii")
VOLUME_EXTENSIONS = (*NIFTI_EXTENSIONS, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")


def is_dicom(path: Path) -> bool:
    """Whether it is a folder or a file that only DICOM reading could make sense of."""
    if path.is_dir():
        return True
    if is_picture(path) or path.name.lower().endswith(VOLUME_EXTENSIONS):
        return False
    from holistic_consistency.images.dicom.headers import is_dicom_file

    return is_dicom_file(path)


def read_with_bundled(path: Path, series: str | None = None) -> Image:
    """As `read_image`, but ITK reads NIfTI too, so some files that it opens are refused here."""
    if is_dicom(path):
        from holistic_consistency.images.dicom.series import read_dicom

        return read_dicom(path, series)
    return read_picture(path) if is_picture(path) else read_with_itk(path)
