"""Each package says what it is for, and others import only the modules that it offers."""

import ast
from collections import defaultdict
from pathlib import Path

import grimp
import pytest

import holistic_consistency

ROOT = Path(holistic_consistency.__file__).parent
PACKAGES = {
    ".".join(path.parent.relative_to(ROOT.parent).parts): ast.parse(path.read_bytes())
    for path in sorted(ROOT.glob("*/**/__init__.py"))
}


@pytest.fixture(scope="module")
def imported():
    """By package: each of its modules or sub-packages that others import, and one who does."""
    graph = grimp.build_graph(ROOT.name, "HolisticConsistencyLib", cache_dir=None)
    found = defaultdict(dict)
    for importer in graph.modules:
        for module in graph.find_modules_directly_imported_by(importer):
            for package in PACKAGES:
                if module.startswith(f"{package}.") and not importer.startswith(f"{package}."):
                    found[package][module.removeprefix(f"{package}.").split(".")[0]] = importer
    return found


@pytest.mark.parametrize("package", PACKAGES)
def test_others_import_just_what_a_package_offers(package, imported):
    # Nothing but these two, so that importing it costs nothing.
    _, offer = PACKAGES[package].body
    assert ast.get_docstring(PACKAGES[package])
    assert offer.targets[0].id == "__all__"
    offered, used = ast.literal_eval(offer.value), imported[package]
    assert {name: by for name, by in used.items() if name not in offered} == {}
    assert [name for name in offered if name not in used] == []


def test_every_slow_test_that_is_listed_exists():
    testing = Path(__file__).parents[1]
    listed = (testing / "slow.txt").read_text(encoding="utf-8").splitlines()[1:]
    assert listed
    assert [name for name in listed if not (testing / name).exists()] == []
