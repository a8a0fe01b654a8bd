import json
import sys

import numpy as np
import pytest

from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import write_seg_nrrd
from holistic_consistency.results.decisions import (
    Edits,
    describe_decision,
    read_decided_mask,
    read_decisions,
    write_decision,
)
from holistic_consistency.results.outcome import latest_decision
from support.results import SHAPE, STRAIGHT, STRUCTURES, with_less_liver, write_result

SPECKLE = Mask.from_labels(np.random.default_rng(0).integers(0, 3, SHAPE), STRUCTURES)
EDITS = Edits(SPECKLE, STRAIGHT, {"liver": 12}, removed=("kidney",))


@pytest.fixture
def case(tmp_path):
    return write_result(tmp_path)


def test_each_decision_is_a_new_file(case):
    first = write_decision(case, "rejected", seconds=3.14)
    second = write_decision(case, "accepted", reviewer=" Zoë ", comment="a\nb", edits=EDITS)
    assert read_decisions(case.folder) == [first, second]
    assert latest_decision(case) == second
    stored = json.loads((case.folder / "decisions" / f"{first.id}.json").read_bytes())
    assert (stored["format"], stored["run"], stored["seconds"]) == (1, case.result.run, 3.1)
    assert read_decided_mask(case, first)[0].sha256() == case.result.mask_sha256
    assert np.array_equal(read_decided_mask(case, second)[0].layers, SPECKLE.layers)
    assert describe_decision(second) == "Accepted with edits by Zoë. Removed: kidney."


def test_another_mask_keeps_the_judged_run_and_its_mask_stands(case, tmp_path):
    decision = write_decision(case, "accepted")
    again = write_result(tmp_path, drawn=with_less_liver(2))
    assert latest_decision(again) == decision
    assert read_decided_mask(again, decision)[0].sha256() == case.result.mask_sha256
    assert read_decisions(again.folder) == [decision]
    assert (again.folder / "history" / decision.run / "segmentation.seg.nrrd").exists()


def test_a_changed_edited_mask_is_refused(case):
    decision = write_decision(case, "accepted", edits=EDITS)
    write_seg_nrrd(case.folder / "decisions" / decision.edited_mask, *case.read_mask())
    with pytest.raises(StorageError, match="not the mask that the reviewer saved"):
        read_decided_mask(case, decision)


def test_an_unknown_verdict_is_refused(case):
    with pytest.raises(InputError, match="accepted, rejected"):
        write_decision(case, "fine")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on file sizes to set")
@pytest.mark.parametrize(
    ("room", "comment"), [(3000, ""), (20000, "long " * 9000)], ids=["mask", "json"]
)
def test_a_disk_that_fills_leaves_no_part_of_a_decision(case, room, comment):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(StorageError, match="free space"):
            write_decision(case, "accepted", comment=comment, edits=EDITS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((case.folder / "decisions").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows folders inherit by themselves")
def test_the_first_reviewer_does_not_lock_colleagues_out(case):
    case.folder.chmod(0o777)
    write_decision(case, "accepted")
    assert (case.folder / "decisions").stat().st_mode & 0o777 == 0o777
