import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from holistic_consistency.models.norms import GroupNorm, InstanceNorm


def channels_last(features):
    return features.movedim(1, -1).contiguous().movedim(-1, 1)


@given(
    shape=st.lists(st.integers(1, 6), min_size=2, max_size=3).filter(lambda sides: max(sides) > 2),
    batch=st.integers(1, 3),
    groups=st.sampled_from([1, 2, 6]),
    affine=st.booleans(),
    overwrite=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_it_gives_what_torchs_does_in_float64(shape, batch, groups, affine, overwrite, dtype):
    torch.manual_seed(0)
    norm = GroupNorm(groups, 6, affine=affine, overwrite=overwrite)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    features = channels_last(torch.randn(batch, 6, *shape).to(dtype))
    before = features.clone()
    with torch.inference_mode():
        weights = [parameter.double() for parameter in norm.parameters()]
        expected = functional.group_norm(features.double(), groups, *weights)
        found = norm(features)
    gap = 1e-4 if dtype == torch.float32 else 0.01
    torch.testing.assert_close(found, expected.to(dtype), atol=gap, rtol=gap)
    assert torch.equal(features, found if overwrite else before)


@pytest.mark.parametrize(("dtype", "most"), [(torch.float32, 1e-4), (torch.bfloat16, 0.003)])
def test_a_full_size_tile_far_from_zero_loses_no_accuracy(dtype, most):
    torch.manual_seed(0)
    features = channels_last((torch.randn(1, 4, 128, 128, 128) * 0.3 + 2).to(dtype))
    expected = functional.instance_norm(features.double().contiguous())
    with torch.inference_mode():
        assert (InstanceNorm(4)(features) - expected).abs().mean() < most
