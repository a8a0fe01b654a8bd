"""Each tensor is on the right device. The GPU's own arithmetic is tested only where one is."""

import pytest
import torch

from holistic_consistency import Settings
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.scorer import Scorer
from support.nnunet_models import write_nnunet
from support.pretend_gpu import NAME, PretendGpu
from support.scans import phantom, write_scan


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda there: there + torch.ones(2), "mixes devices"),
        (lambda there: (there * 2)[:1].numpy(), "numpy can't read"),
        (lambda there: there.double(), "no float64"),
    ],
)
def test_the_pretend_gpu_notices_mistakes(mistake, complaint):
    with PretendGpu(), pytest.raises(AssertionError, match=complaint):
        mistake(torch.ones(2).to(NAME))


@pytest.mark.parametrize(("organs", "sums_on_host"), [(2, False), (11, False), (11, True)])
def test_no_step_mixes_devices(tmp_path, organs, sums_on_host):
    labels = {"background": 0} | {f"organ {n}": n for n in range(1, organs + 1)}
    model = write_nnunet(tmp_path / "model", labels=labels, mirror=False)
    scan = write_scan(tmp_path / "a.nii.gz", phantom((20, 18, 16)), spacing=(1.3, 0.8, 1))
    scorer = Scorer(model, Settings(device="cpu", dropout_runs=1, save_confidence=True))
    scorer.ensemble.first_device = Device("cpu", torch.float32, False, "")
    expected = scorer.score(ScanInput("cpu", (scan,)), tmp_path)

    device = Device(NAME, torch.float32, False, "", batch=2, sums_on_host=sums_on_host)
    scorer.ensemble.first_device = device
    with PretendGpu() as gpu:
        result = scorer.score(ScanInput("gpu", (scan,)), tmp_path)
    assert result.device.name == NAME, result.warnings
    assert "conv3d" in gpu.operations
    assert ("softmax" in gpu.operations) != sums_on_host
    assert result.scores == pytest.approx(expected.scores, abs=0.005)
