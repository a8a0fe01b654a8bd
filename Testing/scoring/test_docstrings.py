"""The examples in the docstrings run as they are written."""

import doctest

import pytest

from holistic_consistency.scoring import (
    consistency,
    majority,
    other_scores,
    run_lengths,
    voxel_sets,
)


@pytest.mark.parametrize("module", [consistency, majority, other_scores, run_lengths, voxel_sets])
def test_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
