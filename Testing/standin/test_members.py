"""The stand-in offers nothing that desktop Slicer lacks, and offers it in the same form."""

import inspect
import json
from pathlib import Path

import pytest

from standin import python_modules
from standin.members import CLASSES

TABLE = Path(__file__).parents[3] / "shared" / "reference" / "slicer-api.json"


@pytest.fixture(scope="module")
def table():
    if not TABLE.exists():
        pytest.skip("The table of desktop Slicer's API is not beside this checkout.")
    return json.loads(TABLE.read_text(encoding="utf-8"))


def lineage(table, name):
    bases = table["classes"][name]["bases"]
    return [name, *(older for base in bases for older in lineage(table, base))]


def offered(name):
    members = CLASSES[name]
    return [members, *(offered(members.base) if members.base else [])]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_offers_only_what_slicer_has(table, name):
    real = [table["classes"][older] for older in lineage(table, name)]
    properties = {key: value for entry in real[::-1] for key, value in entry["properties"].items()}
    writable = {key for key, value in properties.items() if value["writable"]}
    methods = {method for entry in real for method in entry["methods"]} - set(properties)
    signals = {signal for entry in real for signal in entry["signals"]}
    enums = {value for entry in real for values in entry["enums"].values() for value in values}

    assert CLASSES[name].base in [None, *lineage(table, name)]
    for members in offered(name):
        assert set(members.properties) - writable == set()
        assert set(members.read_only) - set(properties) == set()
        assert set(members.methods) - methods == set()
        assert set(members.static) <= {s for entry in real for s in entry.get("static", ())}
        assert set(members.signals) - signals == set()
        assert set(members.enums) - enums == set()


def assert_same_call(function, real):
    """Any call that the stand-in accepts, Slicer accepts with the same meaning."""
    assert "since" not in real
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        assert real["varkw"]
        parameters.pop()
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional == real["params"][: len(positional)]
    assert {p.name for p in parameters} <= set(real["params"])
    required = {p.name for p in parameters if p.default is p.empty}
    assert required >= set(real["params"]) - set(real["defaults"])


def functions_of(cls):
    return {name: getattr(cls, name) for name in vars(cls) if callable(getattr(cls, name))}


def test_util_has_slicers_signatures(table):
    real = table["functions"]["slicer.util"]["functions"]
    functions = functions_of(python_modules.Util)
    del functions["__init__"]
    for name, function in functions.items():
        assert_same_call(function, real[name])


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("SampleData", "SampleDataLogic"),
        ("slicer.ScriptedLoadableModule", "ScriptedLoadableModule"),
        ("slicer.ScriptedLoadableModule", "ScriptedLoadableModuleTest"),
        ("slicer.ScriptedLoadableModule", "ScriptedLoadableModuleWidget"),
    ],
)
def test_a_python_class_has_slicers_signatures(table, module, name):
    real = table["functions"][module]["classes"][name]["methods"]
    for method, function in functions_of(getattr(python_modules, name)).items():
        assert_same_call(function, real[method])
