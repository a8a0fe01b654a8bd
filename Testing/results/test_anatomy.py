"""The built-in anatomy, and a user's file on top of it."""

import json

import pytest

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.anatomy import BUILT_IN, load_anatomy
from support.torso import Torso


@pytest.fixture
def with_file(tmp_path):
    def load(structures, encoding="utf-8"):
        text = structures if isinstance(structures, str) else json.dumps({"structures": structures})
        (tmp_path / "own.json").write_text(text, encoding=encoding)
        return load_anatomy(tmp_path / "own.json")

    return load


def test_every_name_of_totalsegmentator_is_known():
    tasks = pytest.importorskip("totalsegmentator.map_to_binary").class_map
    names = {*tasks["total"].values(), *tasks["total_mr"].values()}
    assert {load_anatomy(None).find(name).name for name in names} == names


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        (
            "kidney_left",
            ["Left Kidney", "Kidney_L", "LeftKidney", "lt. kidney", "KIDNEY-LEFT", "lkidney"],
        ),
        ("vertebrae_L3", ["L3", "L3 vertebra", "vertebra_l3", "VertebraL3"]),
        ("rib_right_10", ["right rib 10", "Rib_R_10", "right 10th rib", "Rib_R10"]),
        ("rib_left_3", ["Rib_L3", "rib_left_03"]),
        ("inferior_vena_cava", ["postcava", "IVC"]),
        ("gallbladder", ["gall bladder", "Gallbladder"]),
        ("prostate", ["prostate/uterus"]),
        (None, ["kidney", "label 3", "", "liver segment 1", "left"]),
    ],
)
def test_spellings(name, spellings):
    found = map(load_anatomy(None).find, spellings)
    assert [entry and entry.name for entry in found] == [name] * len(spellings)


def test_every_structure_names_sources_that_the_file_describes():
    content = json.loads(BUILT_IN.read_text(encoding="utf-8"))
    for entry in content["structures"].values():
        source = entry["source"]
        by_field = source if isinstance(source, dict) else {"rest": source}
        assert "rest" in by_field and set(by_field.values()) <= content["sources"].keys()


def test_a_file_changes_single_fields_and_adds_and_removes_structures(with_file):
    own = {
        "Left Kidney": {"volume_ml": [1, 2], "synonyms": ["Niere links"], "hu": None},
        "graft": {"pieces": 1, "neighbours": ["Niere links"], "hu": [0, 100], "source": "ours"},
        "spleen": None,
    }
    anatomy, built_in = with_file(own), load_anatomy(None)
    kidney = anatomy.find("niere_links")
    assert (kidney.volume_ml, kidney.hu, kidney.side) == ((1, 2), (), "left")
    assert anatomy.find("spleen") is None and "spleen" not in kidney.neighbours
    assert anatomy.find("Graft").neighbours == ("kidney_left",)
    assert built_in.find("spleen") and built_in.sha256 != anatomy.sha256
    assert with_file(own, "utf-16").sha256 == anatomy.sha256

    torso = Torso()
    torso.names[40] = "graft"
    found = {(one.kind, one.structure) for one in torso.findings(anatomy=anatomy)}
    assert found == {("volume", "kidney_left"), ("missing", "graft")}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[]", '"structures"'),
        ("{", "not valid JSON"),
        ('{"structures": {"a": {}, "a": {}}}', '"a" twice'),
        ('{"format": 2, "structures": {}}', '"format"'),
        ({"a": 3}, '"a" must hold fields'),
        ({"?": {}}, "no name"),
        ({"a": {"neighbors": []}}, 'Is it "neighbours"'),
        ({"a": {"volume_ml": [5, 1]}}, '"a": "volume_ml" must be'),
        ({"a": {"volume_ml": ["1", "5"]}}, '"a": "volume_ml" must be'),
        ({"a": {"hu": [0, float("nan")]}}, '"a": "hu" must be'),
        ({"a": {"pieces": True}}, '"a": "pieces" must be'),
        ({"a": {"side": "up"}}, '"a": "side" must be'),
        ({"a": {"neighbours": ["livre"]}}, '"neighbours" names "livre"'),
        ({"a": {"synonyms": ["liver"]}}, "would name both"),
        ({"L1": {}, "vertebrae_L1": {}}, "are one structure"),
        ({"C1": {"follows": "L1"}}, '"follows" leads back'),
    ],
)
def test_a_bad_file_is_refused_with_the_field(with_file, content, words):
    with pytest.raises(InputError, match=r"own\.json") as error:
        with_file(content)
    assert words in str(error.value)
