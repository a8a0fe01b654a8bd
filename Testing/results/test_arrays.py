import gc
import inspect
import threading

import numpy as np
import pytest

from holistic_consistency.core.files import NewerFormatError
from holistic_consistency.results.arrays import Difference, read_difference, write_difference


def test_a_newer_file_is_not_called_damaged_whatever_it_holds(tmp_path):
    np.savez(tmp_path / "member.npz", steps=np.array([None]), format=99)
    with pytest.raises(NewerFormatError):
        read_difference(tmp_path / "member.npz")


def test_a_thread_reads_while_another_is_parsing_a_header(tmp_path):
    """Python 3.11 collects garbage inside `ast.parse`, and a finaliser can switch threads there."""
    path = tmp_path / "member.npz"
    write_difference(path, Difference(np.array([3, 8]), np.array([1, 2], np.uint8)))
    found, others = [], []

    def read():
        found.append(read_difference(path).indices.tolist())

    def switch(phase, _):
        is_parsing = inspect.currentframe().f_back.f_code.co_name == "parse"
        if is_parsing and threading.current_thread() is threading.main_thread() and len(others) < 8:
            others.append(threading.Thread(target=read))
            others[-1].start()
            others[-1].join(0.02)

    thresholds = gc.get_threshold()
    gc.set_threshold(1, 10**6)
    gc.callbacks.append(switch)
    try:
        read()
    finally:
        gc.callbacks.remove(switch)
        gc.set_threshold(*thresholds)
    if not others:
        pytest.skip("This Python collects no garbage while it parses.")
    for other in others:
        other.join()
    assert found == [[3, 8]] * (1 + len(others))
