from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from holistic_consistency.core.errors import InputError
from holistic_consistency.engine.training import ensemble
from holistic_consistency.engine.training.dataset import read_subjects
from holistic_consistency.engine.training.ensemble import held_out_cases
from holistic_consistency.models.described.description import Description
from support.command_line import run_command
from support.training_sets import write_plain_set


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 12), min_size=5, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_folds_share_out_whole_subjects_evenly_whatever_the_order(owners, count, seed):
    assume(len(set(owners)) >= count)
    subjects = {f"case{n}": str(owner) for n, owner in enumerate(owners)}
    folds = held_out_cases(subjects, count, seed)
    assert sorted(case for fold in folds for case in fold) == sorted(subjects)
    assert sum(len({subjects[case] for case in fold}) for fold in folds) == len(set(owners))
    sizes = sorted(map(len, folds))
    assert sizes[0] > 0
    assert sizes[-1] - sizes[0] <= max(Counter(owners).values())
    assert folds == held_out_cases(dict(reversed(subjects.items())), count, seed)


def test_members_learn_from_the_cases_that_the_model_records(tmp_path, monkeypatch):
    learned, fit_member = [], ensemble.fit_member

    def watched(plan, examples, **options):
        learned.append(tuple(example.name for example in examples))
        return fit_member(plan, examples, **options)

    monkeypatch.setattr(ensemble, "fit_member", watched)
    data, out = write_plain_set(tmp_path / "data", cases=4), tmp_path / "model"
    table = tmp_path / "subjects.csv"
    table.write_text("case,subject\ncase0,a\ncase1,b\ncase2,b\ncase3,a\nelsewhere,c\n")
    command = ("train", data, "--out", out, "--steps", 1, "--seed", 4, "--subjects", table)
    assert "Add --ensemble folds" in run_command(*command).err
    command += ("--ensemble", "folds", "--members")
    assert "2 or more --members" in run_command(*command, 1).err
    assert "but the training set has 2" in run_command(*command, 3).err
    assert run_command(*command, 2).status == 0

    members = Description.read(out).members
    assert [member.seed for member in members] == [4, 5]
    assert [member.cases for member in members] == learned
    assert sorted(learned) == [("case0", "case3"), ("case1", "case2")]
    assert "cross-validation" in run_command("inspect", out).out


@pytest.mark.parametrize(
    "content",
    [
        "Study list\r\n\r\nSubject;Age;CASE\r\nZoë;5,5;a\r\n ZOË ;6;b\r\n".encode("cp1252"),
        "case\tsubject\na.nii.gz\tzoë\nb.png\tzoë\n".encode("utf-16"),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(content)
    assert read_subjects(tmp_path / "table.csv", ["a", "b"]) == {"a": "zoë", "b": "zoë"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,subject\na,1\n", "no subject for the case b"),
        ("case,subject\na,1\nb,\n", "no subject for the case b"),
        ("case,subject\na,1\nb,2\na,3\n", "gives the case a a second subject"),
        ("case,subject\na,Doe, J\nb,2\n", "more cells than the header"),
        ("case,patient\na,1\nb,2\n", "subject"),
        ("case,subject,subject\na,1,1\nb,2,1\n", "subject"),
    ],
)
def test_a_table_that_leaves_doubt_is_refused(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_subjects(tmp_path / "table.csv", ["a", "b"])
