"""The examples in the docstrings run as they are written."""

import doctest

import pytest

from holistic_consistency.images import grid, mask, orientation, reading, structure


@pytest.mark.parametrize("module", [grid, mask, orientation, reading, structure])
def test_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
