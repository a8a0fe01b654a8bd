import copy
from unittest import mock

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from holistic_consistency.models.unet import Conv3d


def triples(*values):
    return st.tuples(*[st.sampled_from(values)] * 3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This torch has no oneDNN.")
@pytest.mark.parametrize("kernel", [(1, 1, 1), (3, 3, 3), (1, 3, 3)])
@given(
    batch=st.integers(1, 2),
    widths=st.tuples(st.sampled_from([1, 2, 5]), st.sampled_from([1, 3, 8])),
    shape=triples(1, 2, 5, 8),
    stride=triples(1, 2),
    bias=st.booleans(),
)
@example(batch=1, widths=(1, 1), shape=(1, 2, 1), stride=(1, 1, 2), bias=False)
@example(batch=1, widths=(1, 32), shape=(5, 5, 2), stride=(1, 1, 2), bias=True)
@example(batch=2, widths=(1, 3), shape=(2, 8, 1), stride=(2, 1, 2), bias=True)
def test_it_gives_the_sums_of_torchs_own(kernel, batch, widths, shape, stride, bias):
    torch.manual_seed(0)
    layer = Conv3d(*widths, kernel, stride, tuple(side // 2 for side in kernel), bias=bias)
    features = torch.randn(batch, *shape, widths[0]).movedim(-1, 1)
    expected = torch.nn.Conv3d.forward(copy.deepcopy(layer).double(), features.double()).float()
    layer.to(memory_format=torch.channels_last_3d)
    with torch.inference_mode(), mock.patch.object(torch.nn.Conv3d, "forward") as slow:
        torch.testing.assert_close(layer(features), expected)
    slow.assert_not_called()
