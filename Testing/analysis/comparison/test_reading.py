"""Tables and metadata as people save them: read rightly, or refused with the cause."""

import pytest

from holistic_consistency.analysis.comparison.metadata import group_cases, read_metadata
from holistic_consistency.analysis.comparison.sheets import read_case_table
from holistic_consistency.core.errors import InputError


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_text(text, encoding=encoding)
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    ("text", "encoding", "warning"),
    [
        ("name,liver,spleen\né1,0.913,\ns2,0.005,1\n", "utf-8", ""),
        ("Dice, 2024\n\nCase ID;liver;spleen\né1;0,913;n/a\ns2;0,005;1\n", "cp1252", ""),
        ("\tliver\tspleen\nÉ1.nii.gz\t91.3%\ns2\t0,5 %\t100%\n", "utf-16", ""),
        (",name,liver,spleen,mean\n0,é1,0.913,,0.9\n1,s2,5e-3,1.0000001,0.5\n", "utf-8-sig", ""),
        ("name,liver,spleen\né1,91.3,\ns2,0.5,100\n", "utf-8", "percentages. That includes 1"),
        ("name,liver,spleen\né1,0.913,\ns2,0.005,1\nMean,0.5,1\n", "utf-8", "not cases: Mean"),
        ("id,name,liver,spleen\n1,é1,0.913,\n2,s2,0.005,1\n", "utf-8", ""),
        ("name,liver,spleen,note\né1,0.913,,ok\ns2,0.005,1,\n", "utf-8", "not structures: note"),
    ],
)
def test_one_table_in_many_forms(saved, text, encoding, warning):
    warnings = []
    table = read_case_table(saved(text, encoding), warnings)
    assert table == {"é1": {"liver": 0.913}, "s2": {"liver": 0.005, "spleen": 1}}
    assert [warning in line for line in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,liver\na,0,91\nb,0,85\n", "Line 2 .* decimal commas"),
        ("name,liver\na,0.9\nb,0.8\nc,85\n", 'Line 4 .* "85" .* one scale'),
        ("name,liver,spleen\na,90,0.9\nb,80,\nc,70,\n", "one scale"),
        ("name,liver\na,0.9\nb,-1\n", 'Line 3 .* "-1" for liver'),
        ("name,liver\na,0.9\nb,failed\n", '"failed" for liver'),
        ("name,liver\na,0.9\nA.nii,0.8\n", "lists A.nii again"),
        ("name,liver,Liver\na,0.9,0.8\n", "two columns"),
        ("name,liver\na,0.9\n,0.8\n", "names no case"),
        ("a,0.9\nb,0.8\n", "no header"),
        ("liver,spleen\n0.9,0.8\n", "no column of cases"),
        ("liver,spleen\n0.9,0.8\n0,0.7\n", "no column of cases"),
        ("name,liver\na,\n", "no value"),
        ("name,liver\n", "no table"),
        ("", "no table"),
    ],
)
def test_a_doubtful_table_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_case_table(saved(text), [])


def test_metadata_finds_its_cases_and_names_those_it_lacks(saved):
    warnings = []
    path = saved("arm;accession\ncase;S1.nii.gz\ncase;s2\ncase;s-3\ncontrol;s4\n", "utf-8-sig")
    found = read_metadata(path, ["s1", "s2", "s3"], {}, warnings)
    assert found == {"arm": {"s1": "case", "s2": "case"}}
    assert "no row for 1 of the 3 cases (s3)" in warnings[0]
    assert "s-3" in warnings[0]


def test_metadata_may_list_subjects(saved):
    found = read_metadata(saved("subject,sex\np,f\n"), ["l", "r"], {"l": "p", "r": "p"}, [])
    assert found == {"sex": {"l": "f", "r": "f"}}


def test_other_numbers_are_not_taken_for_numbered_cases(saved):
    found = read_metadata(saved("patient,case,sex\n2,1,f\n1,2,m\n"), ["1", "2"], {}, [])
    assert found["sex"] == {"1": "f", "2": "m"}
    with pytest.raises(InputError, match=r'cases are 41, 42; its column "case" has 041, 042'):
        read_metadata(saved("case,age\n041,42\n042,41\n"), ["41", "42"], {}, [])
    with pytest.raises(InputError, match="Line 3"):
        read_metadata(saved("case,age\na,42\na,41\n"), ["a"], {}, [])


def grouped(column, cells, warnings=None):
    named = {str(number): cell for number, cell in enumerate(cells)}
    groups = group_cases(column, named, [] if warnings is None else warnings).groups
    return {name: len(cases) for name, cases in groups.items()}


def test_groups_of_ages_numbers_and_words():
    warnings = []
    ages = ["018M", "18", "29,9", "030Y", ">89", "95.00", "", "999", "old"]
    expected = {"under 18": 1, "18 to 29": 2, "30 to 39": 1, "90 and over": 2}
    assert grouped("Age (years)", ages, warnings) == expected
    assert "2 of 8 cells can't be read as an age (999, old)" in warnings[0]
    assert grouped("age", ["child", "adult"]) == {"adult": 1, "child": 1}
    assert grouped("Gender", ["F", "female", "m", "n/a"]) == {"female": 2, "male": 1}
    assert grouped("kvp", ["120", "120,0", "80"]) == {"80": 1, "120": 2}
    assert grouped("contrast", ["Venous", "venous.", "none"]) == {"none": 1, "Venous": 2}
    numbers = [str(number) for number in range(1, 17)]
    assert list(grouped("bmi", numbers)) == ["1 to 4", "5 to 8", "9 to 12", "13 to 16"]
    assert list(grouped("site", numbers)) == numbers
    grouped("volume", [*numbers, "1,250"], warnings)
    assert "was read as 1.25" in warnings[1]
