from dataclasses import replace

import pytest
import torch

from holistic_consistency import Settings, score
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.predict import devices
from holistic_consistency.engine.predict.devices import choose_device
from holistic_consistency.engine.predict.fallbacks import with_fallbacks
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.engine.training.fitting import training_device
from holistic_consistency.results.case import Case
from support.nnunet_models import write_nnunet
from support.scans import dice, phantom, write_scan

GPUS = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
needs_no_gpu = pytest.mark.skipif(any(GPUS.values()), reason="needs a machine with no GPU")


@needs_no_gpu
def test_a_gpu_that_is_listed_but_doesnt_work_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device = choose_device()
    assert device.name == "cpu"
    assert "CUDA failed a test convolution" in device.reason


@needs_no_gpu
def test_a_device_that_was_asked_for_is_never_swapped():
    with pytest.raises(InputError, match="cuda can't be used"):
        choose_device("cuda")


def test_the_test_convolution_passes_where_torch_works():
    assert devices.problem_with("cpu") is None


@pytest.mark.parametrize(
    ("asked", "native", "dtype"),
    [
        (None, True, torch.float32),
        ("0", True, torch.float32),
        ("1", False, torch.float32),
        ("1", True, torch.bfloat16),
    ],
)
def test_scoring_is_in_bfloat16_only_if_it_is_asked_for_and_native(
    monkeypatch, asked, native, dtype
):
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda: native)
    monkeypatch.delenv(devices.BFLOAT16, raising=False)
    if asked:
        monkeypatch.setenv(devices.BFLOAT16, asked)
    assert (choose_device("cpu").dtype, choose_device("cpu").channels_last) == (dtype, True)
    assert choose_device("cpu", exact=True).dtype == torch.float32


@pytest.mark.parametrize(
    ("flags", "native"),
    [("avx2 avx512f", False), ("avx512f avx512_bf16", True), ("amx_bf16", True), (None, False)],
)
@pytest.mark.parametrize("torch_can_say", [True, False])
def test_bfloat16_is_found_with_any_torch(monkeypatch, tmp_path, flags, native, torch_can_say):
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    if torch_can_say:
        found = {"avx512_bf16": False} | dict.fromkeys((flags or "").split(), True)
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found, raising=False)
    elif flags:
        (tmp_path / "cpuinfo").write_text(f"model name\t: Some CPU\nflags\t\t: fpu {flags}\n")
    assert (training_device("cpu").dtype == torch.bfloat16) == native


@pytest.mark.parametrize(("own_limit", "allowed"), [(1.0, 2.75), (0.25, 2)])
def test_torch_is_held_to_the_card_where_the_driver_would_spill(monkeypatch, own_limit, allowed):
    """An 8 GiB card, of which other programs hold 5 and we hold 1."""
    limits, gib = [own_limit], 2**30
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2 * gib, 8 * gib))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: gib)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: gib // 2)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda: limits[-1])
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", limits.append)
    gpu = devices.Device("cuda", torch.float16, False, "")
    seen = with_fallbacks(lambda device: (limits[-1], device.free_bytes()), gpu, pytest.fail)
    assert seen == (allowed / 8, (allowed - 0.5) * gib)
    assert limits[-1] == own_limit


@pytest.mark.skipif(not GPUS["cuda"], reason="needs CUDA")
def test_a_full_card_leads_down_to_the_cpu(tiny_model, tmp_path, monkeypatch):
    """Memory that could still be had is refused, as is needed where the driver would spill."""
    scan = write_scan(tmp_path / "a.nii.gz", phantom((20, 30, 24)))
    scorer, total = Scorer(tiny_model, Settings(device="cuda")), torch.cuda.mem_get_info()[1]
    torch.cuda.empty_cache()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, total))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: 0)
    result = scorer.score(ScanInput("a", (scan,)), tmp_path)
    assert (result.device.name, result.device.reason) == ("cpu", "the GPU ran out of memory")
    monkeypatch.undo()
    assert scorer.score(ScanInput("a", (scan,)), tmp_path).device.name == "cuda"


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("name", GPUS)
def test_a_gpu_gives_the_cpus_result(tiny_model, tmp_path, name, exact):
    if not GPUS[name]:
        pytest.skip(f"needs {name.upper()}")
    scan = write_scan(tmp_path / "a.nii.gz", phantom((20, 30, 24)), spacing=(1.3, 0.8, 1))
    cases = []
    for settings in (
        Settings(device="cpu", exact=True, dropout_runs=1),
        Settings(device=name, exact=exact, dropout_runs=1),
    ):
        score(scan, model=tiny_model, out=tmp_path / settings.device, settings=settings)
        cases.append(Case.open(tmp_path / settings.device / "cases" / "a"))
    assert cases[1].result.device.name == name
    assert cases[1].result.scores == pytest.approx(cases[0].result.scores, abs=0.005)
    assert dice(*(case.read_mask()[0].binary(0) for case in cases)) >= 0.99


@pytest.mark.parametrize("change", [{}, {"batch": 1}, {"sums_on_host": True}])
@pytest.mark.parametrize("name", GPUS)
def test_a_gpu_gives_the_cpus_result_with_many_classes(tmp_path, name, change):
    if not GPUS[name]:
        pytest.skip(f"needs {name.upper()}")
    labels = {"background": 0} | {f"organ {n}": n for n in range(1, 12)}
    model = write_nnunet(tmp_path / "model", labels=labels)
    scan = write_scan(tmp_path / "a.nii.gz", phantom((36, 30, 24)), spacing=(1.3, 0.8, 1))
    results = []
    for device, changed in (("cpu", {}), (name, change)):
        scorer = Scorer(model, Settings(device=device, dropout_runs=2, save_confidence=True))
        scorer.ensemble.first_device = replace(scorer.ensemble.first_device.in_float32(), **changed)
        results.append(scorer.score(ScanInput(device, (scan,)), tmp_path))
    assert results[1].device.name == name
    assert results[1].scores == pytest.approx(results[0].scores, abs=0.005)
