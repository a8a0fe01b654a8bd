import math
import os

import pytest

from holistic_consistency.results import summary
from holistic_consistency.review.listing import Listing
from support.results import write_cohort


@pytest.mark.parametrize("in_threads", [False, True])
def test_a_cold_folder_lists_the_same_with_its_failed_case(tmp_path, monkeypatch, in_threads):
    write_cohort(tmp_path)
    monkeypatch.setattr(summary, "_SLOWER", math.inf)
    warm = Listing(tmp_path, "Ada").rows
    monkeypatch.setattr(summary, "_SLOWER", 0)
    if in_threads:
        monkeypatch.delattr(os, "posix_fadvise", raising=False)
    assert Listing(tmp_path, "Ada").rows == warm
    assert not warm["broken"].can_open
