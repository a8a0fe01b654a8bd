"""Running out of memory, by injection. The device "cpu:0" plays the GPU."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from holistic_consistency import Settings
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.predict import memory, predictor
from holistic_consistency.engine.predict import tiles as blending
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.fallbacks import with_fallbacks
from holistic_consistency.engine.predict.logits import Shortcuts
from holistic_consistency.engine.predict.prepared_scan import normalized
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.models.channel import Channel
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.model import NetworkError
from holistic_consistency.models.unet import Encoder
from holistic_consistency.results.case import Case
from support.nnunet_models import write_nnunet
from support.predictors import load_once
from support.scans import phantom, write_scan

GPU = Device("cpu:0", torch.float32, False, "", exact=True, batch=4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    labels = {"background": 0} | {f"organ {n}": n for n in range(1, 12)}
    return write_nnunet(tmp_path_factory.mktemp("model"), labels=labels, mirror=False)


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    load_once(monkeypatch, model)
    case = ScanInput("a", (write_scan(tmp_path / "a.nii.gz", phantom((20, 24, 22))),))

    def run(device=None, said=None, **settings):
        scorer = Scorer(model, Settings(**{"exact": True, "device": "cpu"} | settings))
        scorer.ensemble.first_device = device or scorer.ensemble.first_device
        scorer.score(case, tmp_path, lambda _, message: (said or []).append(message))
        stored = Case.open(tmp_path / "cases/a")
        return stored.result, stored.read_mask()[0].layers

    return run


def notes_of(result):
    return [text.partition("went on ")[2] for text in result.warnings if "memory" in text]


@pytest.mark.parametrize(
    ("fails", "steps"),
    [
        (lambda device, tiles: False, 0),
        (lambda device, tiles: len(tiles) > 2, 1),
        (lambda device, tiles: device.name != "cpu" and not device.sums_on_host, 3),
        (lambda device, tiles: device.name != "cpu", 4),
    ],
)
def test_each_step_down_is_said_and_gives_the_same_result(run, monkeypatch, fails, steps):
    expected, mask = run()
    forward, calls = predictor.forward, []

    def failing(network, tiles, device, *rest):
        calls.append(len(tiles))
        # In the second model, when the first has added to the means already.
        if network.number == 1 and fails(device, tiles):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(network, tiles, device, *rest)

    monkeypatch.setattr(predictor, "forward", failing)
    said = ["first"]
    result, found = run(GPU, said)
    ladder = ["with batches of at most 2.", "with batches of at most 1."]
    ladder += ["with its sums in the computer's RAM.", "on the CPU."]
    assert calls[0] == 4
    assert notes_of(result) == ladder[:steps]
    assert sum("ran out of memory" in message for message in said) == steps
    assert result.device.name == ("cpu" if steps == 4 else "cpu:0")
    assert (found != mask).mean() < 1e-3
    assert result.scores == pytest.approx(expected.scores, abs=1e-3)


def fail_on_the_gpu(monkeypatch, error):
    """Returns a list that gets the size of each batch that failed."""
    forward, sizes = predictor.forward, []

    def failing(network, tiles, device, *rest):
        if device.name == "cpu":
            return forward(network, tiles, device, *rest)
        sizes.append(len(tiles))
        raise error

    monkeypatch.setattr(predictor, "forward", failing)
    return sizes


@pytest.mark.parametrize(("free", "tried"), [(5e6, [1, 1]), (3e7, [3, 1, 1])])
def test_the_steps_start_from_the_batch_that_fitted(run, monkeypatch, free, tried):
    monkeypatch.setattr(Device, "free_bytes", lambda _: free)
    sizes = fail_on_the_gpu(monkeypatch, torch.OutOfMemoryError())
    notes = notes_of(run(replace(GPU, batch=8))[0])
    assert sizes == tried
    assert notes[len(tried) - 2 :] == ["with its sums in the computer's RAM.", "on the CPU."]


@pytest.mark.parametrize("kind", [NotImplementedError, NetworkError])
def test_what_the_gpu_cant_run_goes_to_the_cpu(run, monkeypatch, kind):
    fail_on_the_gpu(monkeypatch, kind("no avg_pool3d here"))
    result = run(GPU)[0]
    assert (result.device.name, result.device.reason) == ("cpu", "the GPU failed")
    assert "The GPU failed (no avg_pool3d here), so the run went on on the CPU." in result.warnings


@pytest.mark.parametrize(
    "words",
    ["CUBLAS_STATUS_ALLOC_FAILED", "GET was unable to find an engine", "Invalid buffer size: 9 GB"],
)
def test_a_library_running_out_in_someone_elses_network_keeps_half_precision(words):
    def work(device):
        if not device.sums_on_host:
            raise NetworkError(f"the network failed (RuntimeError: {words})")
        return device.dtype

    said = []
    assert with_fallbacks(work, replace(GPU, dtype=torch.float16), said.append) == torch.float16
    assert ["ran out of memory" in note for note in said] == [True]


@pytest.mark.parametrize("words", ["can't allocate memory", "not enough memory"])
def test_the_cpu_running_out_is_an_error_with_a_way_out(run, monkeypatch, words):
    def failing(*_):
        raise RuntimeError(f"DefaultCPUAllocator: {words}")

    monkeypatch.setattr(predictor, "forward", failing)
    with pytest.raises(HolisticConsistencyError, match=r"Memory ran out.*Crop"):
        run()


def test_batches_fit_the_free_memory(model, monkeypatch):
    loaded, sizes = load_model(model), []
    for free in (1, 3e7, 1e12):
        monkeypatch.setattr(Device, "free_bytes", lambda _, free=free: free)
        sizes.append(
            memory.batch_size(loaded, (9, 9, 9), Shortcuts(12, True), replace(GPU, batch=8))
        )
    assert sizes == [1, 3, 8]


def passes_of(monkeypatch):
    """Returns a list that gets each batch's network, size and device."""
    forward, seen = predictor.forward, []

    def noting(network, tiles, device, *rest):
        seen.append((network.number, len(tiles), device))
        return forward(network, tiles, device, *rest)

    monkeypatch.setattr(predictor, "forward", noting)
    return seen


def test_later_models_get_the_same_batches_while_the_gpu_fills(run, monkeypatch):
    seen = passes_of(monkeypatch)
    monkeypatch.setattr(Device, "free_bytes", lambda _: 3e7 / (1 + len(seen)))
    run(replace(GPU, batch=8))
    first, second = ([size for number, size, _ in seen if number == n] for n in (0, 1))
    assert first == second and max(first) > 1


def test_sums_that_cant_fit_the_gpu_go_to_ram_before_any_pass(run, monkeypatch):
    seen = passes_of(monkeypatch)
    monkeypatch.setattr(Device, "free_bytes", lambda _: 1e5)
    assert notes_of(run(GPU)[0]) == ["with its sums in the computer's RAM."]
    assert {(device.sums_on, device.batch) for *_, device in seen} == {("cpu", 4)}


def test_a_mean_that_outgrows_the_estimate_stops_before_the_memory_is_full(run, monkeypatch):
    seen = passes_of(monkeypatch)
    monkeypatch.setattr(memory, "_BLOCK_BYTES", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000 if seen else 10**12)
    with pytest.raises(HolisticConsistencyError, match="hesitate between many labels"):
        run()


def test_what_cant_fit_is_refused_before_any_network_runs(run, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with monkeypatch.context() as patch:
        patch.setenv(memory.UNCHECKED, "1")
        assert run()[0].hc
    monkeypatch.setattr(predictor, "forward", lambda *_: pytest.fail("a network ran"))
    with pytest.raises(HolisticConsistencyError, match=r"needs about .* is free.*Crop it"):
        run()


@pytest.mark.parametrize("option", ["exact", "save_confidence"])
def test_a_refusal_names_the_option_that_takes_the_memory(run, monkeypatch, option):
    estimate, needs = memory.host_bytes, []

    def watched(*given, **named):
        needs.append(estimate(*given, **named))
        return needs[-1]

    # Otherwise the network's pass hides what so small a scan takes.
    monkeypatch.setattr(memory, "_pass_bytes", lambda *_: 0)
    monkeypatch.setattr(memory, "_blend_bytes", lambda *_: 0)
    monkeypatch.setattr(memory, "host_bytes", watched)
    run(exact=False)
    enough = needs[0]
    monkeypatch.setattr(memory, "available_bytes", lambda: enough)
    with pytest.raises(HolisticConsistencyError, match=f"Leave --{option.replace('_', '-')} out"):
        run(**{"exact": False, option: True})


def test_the_estimate_covers_the_preparation_of_a_fine_scan(model):
    loaded, voxels = load_model(model), phantom((40, 48, 44)).astype(np.int16)[None]
    tracemalloc.start()
    try:
        normalized(voxels, (Channel("T1", "z-score"),))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= memory.host_bytes(loaded, (4, 4, 4), voxels.size, Shortcuts(12, False), GPU)


def test_dropout_runs_share_the_encoder_where_memory_allows(run, monkeypatch):
    encode, calls = Encoder.forward, []
    monkeypatch.setattr(Encoder, "forward", lambda *given: calls.append(1) or encode(*given))
    run()
    plain = len(calls)
    together = run(dropout_runs=3)[0]
    assert len(calls) == plain + 2 * plain
    monkeypatch.setattr(memory, "_MAX_RUNS_AT_ONCE", 2)
    apart = run(dropout_runs=3)[0]
    assert len(calls) == 3 * plain + 3 * plain
    assert together.scores == apart.scores
    assert together.scores["hc_mc"] != together.hc


def test_a_case_leaves_no_tensor_for_the_collector(model, tmp_path):
    """Those would pile up over a cohort, on a GPU too, since the collector comes rarely."""
    scorer, scan = Scorer(model, Settings()), write_scan(tmp_path / "a.nii.gz")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        scorer.score(ScanInput("a", (scan,)), tmp_path)
        gc.collect()
        held = gc.get_referents(*gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    arrays = [one for one in held if isinstance(one, torch.Tensor | np.ndarray)]
    assert [one.shape for one in arrays if one.nbytes > 1000] == []


def test_the_sums_held_do_not_grow_with_the_scans_length(model, tmp_path, monkeypatch):
    add, held = blending.Blend.add, []

    def watched(blend, *given):
        add(blend, *given)
        held.append(len(blend._means))

    monkeypatch.setattr(blending.Blend, "add", watched)
    scan = write_scan(tmp_path / "a.nii.gz", np.tile(phantom((20, 16, 16)), (8, 1, 1)))
    Scorer(model, Settings(members=("0",))).score(ScanInput("a", (scan,)), tmp_path)
    assert 16 < max(held) < 36
