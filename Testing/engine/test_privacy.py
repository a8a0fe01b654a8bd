import traceback

import pytest

from holistic_consistency import HolisticConsistencyError
from holistic_consistency.core.files import read_json
from holistic_consistency.engine.doctor import in_our_words, places_in, without_folders


@pytest.mark.parametrize("name", ["Doe, Jane 1961-02-03", "Colon", "山田太郎", "O'Neil\nMRN 4711"])
def test_an_error_keeps_its_wording_and_loses_what_was_filled_in(name):
    with pytest.raises(HolisticConsistencyError) as raised:
        read_json(f"no scans/{name}/result.json")
    assert in_our_words(str(raised.value)) == (
        "... can't be read (No such file or directory). Check the path."
    )
    log = f'Reading {name}\n  File "/{name}/holistic_consistency/{name}.py", line 1, in main\n'
    (place,) = places_in(log + "".join(traceback.format_exception(raised.value)))[-1:]
    assert place.startswith("core/files.py:")
    assert places_in(log) == []


def test_of_another_librarys_error_little_is_left():
    said = "RuntimeError: ITK could not open Doe_Jane.nii, series 1.2.840.4711"
    assert not {"Doe", "Jane", "4711"} & set(in_our_words(said).replace("_", " ").split())
    assert in_our_words(said).startswith("RuntimeError")
    assert "4711" not in in_our_words(said)


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("libcudnn.so.9: cannot open shared object", "libcudnn.so.9: cannot open shared object"),
        (r'Error loading "C:\Users\Jane Doe\lib\c10.dll" or', 'Error loading ...c10.dll" or'),
        ("/home/Doe, Jane/bin/python3 can't be started", "...python3 can't be started"),
        ("cut short in (/home/Jane Do", "cut short in (..."),
    ],
)
def test_a_librarys_complaint_loses_its_folders(said, kept):
    assert without_folders(said) == kept
