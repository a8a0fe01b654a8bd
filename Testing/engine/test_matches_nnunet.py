"""Our masks against those of nnU-Net's own predictor."""

import json
from functools import reduce

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from holistic_consistency.core.progress import silent
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.images.reading import read_image
from holistic_consistency.models.loading import load_model
from holistic_consistency.results.case import Case
from support.nnunet_models import (
    make_plans,
    nnunet_mask,
    nnunet_predictor,
    write_cascade,
    write_nnunet,
)
from support.scans import dice, phantom, read_voxels, write_scan
from support.shared import shared_nnunet, shared_path

OBLIQUE = [[0, -0.96, 0.28], [1, 0, 0], [0, 0.28, 0.96]]
UNEVEN = {
    "patch": (8, 16, 16),
    "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2], [2, 2, 2]],
    "kernels": [[1, 3, 3], [3, 3, 3], [3, 3, 3], [3, 3, 3]],
}
TORCH = {"resampling_fn": "resample_torch_fornnunet"}
REGIONS = {"labels": {"background": 0, "all": [1, 2], "core": 2}, "regions_class_order": [1, 2]}
THREE_SCHEMES = ("RescaleTo01Normalization", "RGBTo01Normalization", "NoNormalization")

# name: (plans, model, scan's shape, scan's spacing)
KINDS = {
    "smaller than a tile, mirrored": ({}, {"mirror": True}, (11, 14, 13), (1, 1, 1)),
    "several tiles, mirrored": ({}, {"mirror": True, "folds": (0,)}, (21, 16, 27), (1, 1, 1)),
    "resampled up and down": ({}, {}, (19, 33, 24), (1.4, 0.7, 1.1)),
    "thick slices": ({}, {}, (7, 30, 26), (4, 0.8, 0.8)),
    "thick slices on another axis": ({}, {}, (25, 22, 6), (0.9, 0.9, 3.5)),
    "two thick axes": ({}, {}, (7, 6, 30), (3.5, 3.5, 0.8)),
    "thick model": ({**UNEVEN, "spacing": (4, 1, 1)}, {}, (30, 21, 24), (1.5, 1.2, 1.2)),
    "folds with gaps": ({}, {"folds": (1, 3, 4)}, (16, 18, 16), (1, 1, 1)),
    "CT": ({"normalizations": ("CTNormalization",)}, {}, (18, 20, 17), (1, 1.2, 1)),
    "normalised in a mask": ({"use_mask": True}, {}, (18, 20, 17), (1, 1, 1)),
    "three channels": ({"normalizations": THREE_SCHEMES}, {}, (18, 20, 17), (1, 1, 1.3)),
    "transposed": ({**UNEVEN, "transpose": (2, 0, 1)}, {}, (18, 25, 9), (1, 0.8, 3.3)),
    "reoriented by nibabel": ({"reader": "NibabelIOWithReorient"}, {}, (14, 20, 25), (1.3, 1, 0.9)),
    "reoriented by ITK": (
        {"reader": "SimpleITKIOWithReorient", "transpose": (1, 2, 0)},
        {},
        (14, 20, 25),
        (1.3, 1, 0.9),
    ),
    "residual": ({**UNEVEN, "residual": True}, {}, (12, 20, 17), (1, 1, 1)),
    "BatchNorm": ({}, {"trainer": "nnUNetTrainerBN"}, (18, 20, 17), (1, 1, 1)),
    "2d": ({"patch": (16, 16), "spacing": (1, 1)}, {"mirror": True}, (3, 30, 19), (5, 0.8, 0.9)),
    "regions": (
        {},
        REGIONS,
        (18, 20, 17),
        (1, 1.2, 1),
    ),
    "old plans": ({**UNEVEN, "old": True}, {}, (12, 20, 17), (1, 1.2, 1)),
    "dropout in the plans": ({"dropout": True}, {}, (16, 16, 16), (1, 1, 1)),
    "fold_all": ({}, {"folds": ("all",)}, (16, 16, 16), (1, 1, 1)),
    "torch resampling": (TORCH, {}, (14, 23, 18), (1.4, 0.7, 1.1)),
    "torch resampling of thick slices": (TORCH, {}, (5, 22, 20), (4, 0.8, 0.8)),
    "no resampling": ({"resampling_fn": "no_resampling_hack"}, {}, (16, 16, 16), (2, 0.7, 1)),
    "ignore label": (
        {},
        {"labels": {"background": 0, "b": 2, "a": 1, "ignore": 3}},
        (16, 16, 16),
        (1, 1, 1),
    ),
}


def our_labels(scorer, images, out):
    scorer.score(ScanInput("case", tuple(images)), out)
    return Case.open(out / "cases" / "case").read_mask()[0].to_labels()


def assert_same_mask(ours, theirs):
    for label in (1, 2):
        assert (theirs == label).sum() > 50
        assert dice(ours == label, theirs == label) >= 0.995


@pytest.mark.parametrize("kind", KINDS)
def test_exact_mask_is_nnunets(kind, tmp_path):
    plans, options, shape, spacing = KINDS[kind]
    model = write_nnunet(tmp_path / "model", make_plans(**plans), **{"mirror": False, **options})
    images = []
    for channel in range(len(plans.get("normalizations", "1"))):
        voxels = phantom(shape, seed=channel, margin=1)
        voxels[:4, :6, :5] = voxels[5:7, 8:10, 4:6] = 0
        if "normalizations" in plans and channel == 2:
            voxels /= 200
        path = tmp_path / f"scan_{channel}.nii.gz"
        images.append(write_scan(path, voxels, spacing=spacing, direction=OBLIQUE))

    predictor = nnunet_predictor(model, folds=options.get("folds"))
    theirs = nnunet_mask(predictor, images, tmp_path / "theirs.nii.gz")
    ours = our_labels(Scorer(model, Settings(exact=True, device="cpu")), images, tmp_path / "out")
    assert_same_mask(ours, read_voxels(theirs))


@pytest.mark.parametrize(
    ("plans", "options", "shape", "spacing"),
    [
        ({"old": True, "transpose": (1, 2, 0)}, {}, (15, 24, 19), (1.2, 0.7, 1.1)),
        ({"use_mask": True}, {"mirror": True, "folds": (0,)}, (16, 16, 16), (1, 1, 1)),
        ({}, REGIONS, (5, 30, 24), (4, 0.5, 0.8)),
    ],
)
def test_a_cascade_of_inherited_configurations(plans, options, shape, spacing, tmp_path):
    first, second = write_cascade(tmp_path, make_plans(**plans), **{"mirror": False, **options})
    voxels = phantom(shape, margin=1)
    voxels[:4, :6, :5] = 0
    scan = write_scan(tmp_path / "scan.nii.gz", voxels, spacing=spacing, direction=OBLIQUE)
    rough = nnunet_mask(nnunet_predictor(first), [scan], tmp_path / "rough.nii.gz")
    exact = Settings(exact=True, device="cpu")
    ours = our_labels(Scorer(first, exact), [scan], tmp_path / "out")
    assert_same_mask(ours, read_voxels(rough))
    # A random network makes much of one changed input voxel, so both start from the same mask.
    write_scan(rough, ours, spacing=spacing, direction=OBLIQUE)
    theirs = nnunet_mask(nnunet_predictor(second), [scan], tmp_path / "theirs.nii.gz", rough)
    scorer = Scorer(second, exact)
    assert_same_mask(our_labels(scorer, [scan], tmp_path / "out"), read_voxels(theirs))
    assert "one low-resolution mask" in scorer.ensemble.warnings[0]


def test_the_mask_and_the_members_are_postprocessed_as_by_nnunet(tmp_path):
    from nnunetv2.postprocessing.remove_connected_components import (
        remove_all_but_largest_component_from_segmentation as keep_largest,
    )

    model = write_nnunet(tmp_path / "model", mirror=False)
    scan = write_scan(tmp_path / "scan.nii.gz", phantom((20, 18, 17)))

    def label_maps(**settings):
        scorer = Scorer(model, Settings(exact=True, device="cpu", **settings))
        found = scorer.ensemble.predict(
            "case", read_image(scan), scorer.structures, scorer.ensemble.first_device, silent
        )
        return np.array([runs.dense() for runs in (found.target_labels(), *found.member_labels)])

    raw, groups = label_maps(), [[1, 2], 1, 2]
    (model / "crossval_results_folds_0_1").mkdir()
    steps = {
        "postprocessing_fns": [keep_largest.__name__] * 3,
        "postprocessing_kwargs": [{"labels_or_regions": group} for group in groups],
    }
    (model / "crossval_results_folds_0_1/postprocessing.json").write_text(json.dumps(steps))
    expected = np.array([reduce(keep_largest, groups, labels) for labels in raw])
    assert (expected != raw).any(axis=(1, 2, 3)).sum() > 2
    assert np.array_equal(label_maps(), expected)
    assert np.array_equal(label_maps(structures=("spleen",)), np.where(expected == 2, 2, 0))


@pytest.mark.parametrize("residual", [False, True])
def test_every_head_is_that_of_nnunets_network(residual, tmp_path):
    folder = write_nnunet(tmp_path, make_plans(**UNEVEN, residual=residual), folds=(0,))
    theirs = nnunet_predictor(folder).network.eval()
    theirs.decoder.deep_supervision = True
    tile = torch.randn(1, 1, 8, 16, 16, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        torch.testing.assert_close(
            load_model(folder).networks[0].module(tile), theirs(tile), atol=1e-4, rtol=1e-4
        )


def test_trained_model_on_real_scans(tmp_path, monkeypatch):
    model = shared_nnunet()
    path = shared_path("data/hippocampus/test/images/hippocampus_017.nii.gz")
    voxels, ras = read_voxels(path).astype(np.float32), np.diag([-1, -1, 1])
    thick = write_scan(tmp_path / "thick.nii.gz", voxels[::4], spacing=(4, 1, 1), direction=ras)
    tiled = write_scan(
        tmp_path / "tiled.nii.gz", np.concatenate([voxels, voxels[::-1]]), direction=ras
    )
    predictor = nnunet_predictor(model, mirror=False)
    exact = Scorer(model, Settings(exact=True, mirror=False, device="cpu"))
    for scan in (path, thick, tiled):
        theirs = read_voxels(nnunet_mask(predictor, [scan], tmp_path / "theirs.nii.gz"))
        assert_same_mask(our_labels(exact, [scan], tmp_path / f"of-{scan.stem}"), theirs)
    for bfloat16 in "01":
        monkeypatch.setenv("HOLISTIC_CONSISTENCY_BFLOAT16", bfloat16)
        fast = our_labels(Scorer(model, Settings(mirror=False)), [tiled], tmp_path / bfloat16)
        assert_same_mask(fast, theirs)


def test_outputs_lie_on_the_scans_own_grid(tiny_model, tmp_path):
    geometry = {"spacing": (2.5, 0.7, 0.7), "origin": (3, -40, 12), "direction": OBLIQUE}
    scan = write_scan(tmp_path / "scan.nii.gz", phantom((5, 9, 7), margin=1), **geometry)
    Scorer(tiny_model, Settings()).score(ScanInput("case", (scan,)), tmp_path)
    expected = sitk.ReadImage(scan)
    for name in ("segmentation.seg.nrrd", "disagreement.nrrd", "doubt.nrrd"):
        image = sitk.ReadImage(tmp_path / "cases" / "case" / name)
        assert (image.GetSize(), image.GetPixelID()) == (expected.GetSize(), sitk.sitkUInt8)
        for part in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(image, part)() == pytest.approx(getattr(expected, part)(), abs=1e-6)
