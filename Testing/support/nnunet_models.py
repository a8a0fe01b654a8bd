"""Tiny results folders, with networks that nnU-Net itself builds, and nnU-Net as the oracle."""

import json
import multiprocessing.dummy
import os
import tempfile
from importlib import import_module
from unittest import mock

import numpy as np
import torch

for _name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
    os.environ.setdefault(_name, tempfile.gettempdir())

LABELS = {"background": 0, "liver": 1, "spleen": 2}
_UNETS = "dynamic_network_architectures.architectures.unet."


def make_plans(
    *,
    patch=(16, 16, 16),
    spacing=(1.0, 1.0, 1.0),
    strides=None,
    kernels=None,
    normalizations=("ZScoreNormalization",),
    use_mask=False,
    transpose=(0, 1, 2),
    reader="SimpleITKIO",
    residual=False,
    dropout=False,
    resampling_fn=None,
    old=False,
):
    axes = len(patch)
    strides = strides or [[1] * axes] + [[2] * axes] * 3
    stages = len(strides)
    resampling = {"order_z": 0, "force_separate_z": None}
    configuration = {
        "data_identifier": "tiny",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": 2,
        "patch_size": list(patch),
        "median_image_size_in_voxels": list(patch),
        "spacing": list(spacing),
        "normalization_schemes": list(normalizations),
        "use_mask_for_norm": [use_mask] * len(normalizations),
        "resampling_fn_data": "resample_data_or_seg_to_shape",
        "resampling_fn_seg": "resample_data_or_seg_to_shape",
        "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
        "resampling_fn_data_kwargs": {"is_seg": False, "order": 3, **resampling},
        "resampling_fn_seg_kwargs": {"is_seg": True, "order": 1, **resampling},
        "resampling_fn_probabilities_kwargs": {"is_seg": False, "order": 1, **resampling},
        "batch_dice": False,
        "architecture": {
            "network_class_name": _UNETS + ("ResidualEncoderUNet" if residual else "PlainConvUNet"),
            "arch_kwargs": {
                "n_stages": stages,
                "features_per_stage": [4, 8, 8, 16, 16][:stages],
                "conv_op": f"torch.nn.modules.conv.Conv{axes}d",
                "kernel_sizes": kernels or [[3] * axes] * stages,
                "strides": strides,
                "n_blocks_per_stage" if residual else "n_conv_per_stage": [2] * stages,
                "n_conv_per_stage_decoder": [1] * (stages - 1),
                "conv_bias": True,
                "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{axes}d",
                "norm_op_kwargs": {"eps": 1e-05, "affine": True},
                "dropout_op": None,
                "dropout_op_kwargs": None,
                "nonlin": "torch.nn.LeakyReLU",
                "nonlin_kwargs": {"inplace": True},
            },
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    if dropout:
        configuration["architecture"]["arch_kwargs"].update(
            dropout_op=f"torch.nn.Dropout{axes}d", dropout_op_kwargs={"p": 0.3}
        )
    for what in ("data", "seg", "probabilities") if resampling_fn else ():
        configuration[f"resampling_fn_{what}"] = resampling_fn
        options = {"is_seg": what == "seg", "num_threads": 1} if "torch" in resampling_fn else {}
        configuration[f"resampling_fn_{what}_kwargs"] = options
    if old:
        options = configuration.pop("architecture")["arch_kwargs"]
        configuration.update(
            UNet_class_name="PlainConvUNet",
            UNet_base_num_features=4,
            unet_max_num_features=12,
            n_conv_per_stage_encoder=[2] * stages,
            n_conv_per_stage_decoder=options["n_conv_per_stage_decoder"],
            num_pool_per_axis=[stages - 1] * axes,
            pool_op_kernel_sizes=strides,
            conv_kernel_sizes=options["kernel_sizes"],
        )
    seen = {"mean": 90.0, "std": 40.0, "percentile_00_5": 10.0, "percentile_99_5": 170.0}
    return {
        "dataset_name": "Dataset900_Tiny",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": reader,
        "transpose_forward": list(transpose),
        "transpose_backward": np.argsort(transpose).tolist(),
        "label_manager": "LabelManager",
        "configurations": {"3d_fullres" if axes == 3 else "2d": configuration},
        "foreground_intensity_properties_per_channel": {
            str(n): seen for n in range(len(normalizations))
        },
    }


def write_cascade(dataset, plans=None, **options):
    """Both stages, side by side. Gives their folders."""
    plans = plans or make_plans()
    plans["configurations"] |= {
        "3d_lowres": {"inherits_from": "3d_fullres", "spacing": [1.7] * 3},
        "3d_cascade_fullres": {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"},
    }
    return [
        write_nnunet(
            dataset / f"nnUNetTrainer__nnUNetPlans__{n}", plans, configuration=n, **options
        )
        for n in ("3d_lowres", "3d_cascade_fullres")
    ]


def _trainer_class(name):
    """nnU-Net's own look-up imports every trainer on its way, and some need timm."""
    package = "nnunetv2.training.nnUNetTrainer"
    if name == "nnUNetTrainerBN":
        return import_module(f"{package}.variants.network_architecture.{name}").nnUNetTrainerBN
    return import_module(f"{package}.nnUNetTrainer").nnUNetTrainer


def nnunet_network(plans, dataset, configuration, trainer="nnUNetTrainer"):
    """The network that nnU-Net's trainer would start from, with deep supervision."""
    from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    manager = PlansManager(json.loads(json.dumps(plans)))
    settings = manager.get_configuration(configuration)
    return _trainer_class(trainer).build_network_architecture(
        manager,
        settings,
        determine_num_input_channels(manager, settings, dataset),
        manager.get_label_manager(dataset).num_segmentation_heads,
        True,
    )


def write_nnunet(
    folder,
    plans=None,
    *,
    folds=(0, 1),
    labels=LABELS,
    regions_class_order=None,
    configuration=None,
    deep_supervision=True,
    mirror=True,
    trainer="nnUNetTrainer",
    first_seed=0,
):
    """Random weights. Heads that a training would have moved get a nonzero bias."""
    plans = plans or make_plans()
    configuration = configuration or list(plans["configurations"])[-1]
    channels = len(plans["foreground_intensity_properties_per_channel"])
    dataset = {
        "channel_names": {str(n): f"T{n + 1}" for n in range(channels)},
        "labels": labels,
        "file_ending": ".nii.gz",
        **({"regions_class_order": regions_class_order} if regions_class_order else {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    for seed, fold in enumerate(folds, start=first_seed):
        torch.manual_seed(seed)
        network = nnunet_network(plans, dataset, configuration, trainer)
        heads = network.decoder.seg_layers
        for head in heads[1:] if deep_supervision else heads[-1:]:
            # Balanced weights let every class win somewhere, so that each has a Dice to check.
            head.weight.data -= head.weight.data.mean(dim=1, keepdim=True)
            # Logits as large as a trained network's. nnU-Net's float16 sums lose small ones.
            head.weight.data *= 15
            torch.nn.init.uniform_(head.bias, 0.01, 0.03)
        axes = tuple(range(heads[0].weight.ndim - 2))
        (folder / f"fold_{fold}").mkdir()
        torch.save(
            {
                "network_weights": network.state_dict(),
                "logging": {"train_losses": [np.float32(0.5)]},
                "_best_ema": np.float64(0.9),
                "init_args": {
                    "plans": plans,
                    "configuration": configuration,
                    "fold": fold,
                    "dataset_json": dataset,
                    "device": torch.device("cpu"),
                },
                "trainer_name": trainer,
                "inference_allowed_mirroring_axes": axes if mirror else None,
            },
            folder / f"fold_{fold}" / "checkpoint_final.pth",
        )
    return folder


def edit_checkpoint(folder, change, fold=0):
    path = folder / f"fold_{fold}" / "checkpoint_final.pth"
    checkpoint = torch.load(path, weights_only=False)
    change(checkpoint)
    torch.save(checkpoint, path)


def nnunet_predictor(folder, *, folds=None, mirror=True):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(
        use_mirroring=mirror,
        perform_everything_on_device=False,
        device=torch.device("cpu"),
        allow_tqdm=False,
    )
    look_up = f"{nnUNetPredictor.__module__}.recursive_find_trainer_class_by_name"
    with mock.patch(look_up, _trainer_class):
        predictor.initialize_from_trained_model_folder(str(folder), folds)
    return predictor


def nnunet_mask(predictor, images, out, previous_mask=None):
    """Have nnU-Net read the files, predict, and write its mask to `out`, a .nii.gz path."""
    reader = predictor.plans_manager.image_reader_writer_class()
    voxels, properties = reader.read_images([str(path) for path in images])
    previous = reader.read_seg(str(previous_mask))[0] if previous_mask else None
    mask = predictor.predict_single_npy_array(voxels, properties, previous)
    reader.write_seg(mask, str(out), properties)
    return out


def verify_training_set(folder):
    """Raises unless nnU-Net's own integrity check passes."""
    from nnunetv2.experiment_planning import verify_dataset_integrity as check

    # Threads in place of processes, each of which would import torch again.
    threads = mock.Mock(get_context=lambda _: multiprocessing.dummy)
    with mock.patch.object(check, "multiprocessing", threads):
        check.verify_dataset_integrity(str(folder), 1)
