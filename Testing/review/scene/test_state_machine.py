"""Random use, with kills and a full disk. benchmarks/corrections.py takes many more steps."""

from support.review_machine import run_machine


def test_no_mix_of_steps_loses_a_correction_or_exports_a_wrong_mask():
    _, events = run_machine(300)
    assert events["decisions stored"] and events["exported masks compared"]
