import json
import shutil
import sys
from fractions import Fraction

import pytest

from holistic_consistency.core.errors import ModelError
from holistic_consistency.models.loading import load_model
from support.nnunet_models import edit_checkpoint, make_plans, write_nnunet
from support.shared import shared_nnunet


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def test_a_trained_models_coarsest_head_is_left_out():
    for network in load_model(shared_nnunet()).networks:
        assert [(head.stride, head.offset) for head in network.heads] == [((2, 2, 2), (1, 1, 1))]
        assert [head.stride for head in network.untrained_heads] == [(4, 4, 4)]


@pytest.mark.parametrize(("bias", "heads"), [(0, 1), (2e-8, 1), (0.01, 2)])
def test_a_head_is_trained_if_its_bias_moved(folder, bias, heads):
    edit_checkpoint(folder, lambda c: c["network_weights"]["decoder.seg_layers.0.bias"].fill_(bias))
    assert len(load_model(folder).networks[0].heads) == heads


def test_loading_never_imports_nnunet(tiny_model, monkeypatch):
    """Importing what stands as None in sys.modules fails. lint-imports guards the modules' tops."""
    theirs = ("nnunetv2", "dynamic_network_architectures")
    for name in [*theirs, *(name for name in sys.modules if name.startswith(theirs))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert len(load_model(tiny_model).networks) == 2


@pytest.mark.parametrize(
    ("folds", "members", "names"),
    [
        ((0, 10, 2, "all"), None, ["0", "2", "10"]),
        (("all",), None, ["all"]),
        ((0, 1, "all"), ("all", "1"), ["all", "1"]),
    ],
)
def test_folds(tmp_path, folds, members, names):
    networks = load_model(write_nnunet(tmp_path, folds=folds), members=members).networks
    assert [network.name for network in networks] == [f"fold {name}" for name in names]
    assert len({network.number for network in networks}) == len(names)


@pytest.mark.parametrize(
    ("held_out", "kind"),
    [(("ab", "cd"), "cross-validation"), (("ab", "ab"), "deep ensemble"), (("ab", ""), "unknown")],
)
def test_the_kind_of_ensemble_is_inferred_or_declared(folder, held_out, kind):
    for fold, cases in enumerate(held_out):
        (folder / f"fold_{fold}" / "validation").mkdir()
        for case in cases:
            (folder / f"fold_{fold}" / "validation" / f"{case}.nii.gz").touch()
    assert load_model(folder).ensemble == kind
    assert load_model(folder, ensemble_kind="deep ensemble").ensemble == "deep ensemble"


def test_a_custom_trainer_and_wrapped_weights_load(folder):
    def wrap(checkpoint):
        weights = checkpoint["network_weights"]
        checkpoint["network_weights"] = {f"module._orig_mod.{k}": v for k, v in weights.items()}
        checkpoint["trainer_name"] = "MyTrainer"

    edit_checkpoint(folder, wrap)
    assert "MyTrainer" in load_model(folder).summary


def test_a_checkpoint_with_an_unlisted_class_is_refused_by_name(folder):
    edit_checkpoint(folder, lambda checkpoint: checkpoint.update(extra=Fraction(1, 2)))
    with pytest.raises(ModelError, match=r"fractions\.Fraction"):
        load_model(folder)


def test_weights_that_dont_fit_are_named(folder):
    edit_checkpoint(folder, lambda c: c["network_weights"].pop("decoder.transpconvs.0.bias"))
    with pytest.raises(ModelError, match=r"1 missing, such as decoder\.transpconvs\.0\.bias"):
        load_model(folder)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("plans.json", None, "is not a model"),
        ("dataset.json", None, "dataset.json is missing"),
        ("plans.json", b"{", "is not valid JSON"),
        ("plans.json", b"{}", "lacks what nnU-Net writes"),
        ("fold_1/checkpoint_final.pth", b"", "not a readable checkpoint"),
        ("fold_1/checkpoint_final.pth", b"PK\x03\x04 cut short", "not a readable checkpoint"),
        ("fold_1/checkpoint_final.pth", b"<html>Blocked</html>", "not a readable checkpoint"),
    ],
)
def test_a_broken_folder_names_the_piece(folder, name, content, cause):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load_model(folder)


def test_an_unknown_network_is_named(folder):
    plans = make_plans()
    plans["configurations"]["3d_fullres"]["architecture"]["network_class_name"] = "my.NexToU"
    (folder / "plans.json").write_text(json.dumps(plans))
    with pytest.raises(ModelError, match="NexToU"):
        load_model(folder)


def test_a_folder_of_several_models_lists_them(folder):
    assert load_model(folder.parent).path == folder
    shutil.copytree(folder, folder.parent / "other")
    with pytest.raises(ModelError, match="model, other"):
        load_model(folder.parent)


def test_unfinished_folds_are_named(folder):
    (folder / "fold_0/checkpoint_final.pth").rename(folder / "fold_0/checkpoint_best.pth")
    (folder / "fold_1/checkpoint_final.pth").rename(folder / "fold_1/checkpoint_latest.pth")
    used, left_out = load_model(folder).warnings
    assert "checkpoint_best.pth was used" in used
    assert left_out.startswith("Fold 1")
