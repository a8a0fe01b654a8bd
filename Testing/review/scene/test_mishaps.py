"""Real kills, a disk that really takes no more, and a folder that is really read-only."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from holistic_consistency.review.scene.cohort_review import CohortReview
from support import results

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

TESTING = Path(__file__).parents[2]
# A reviewer whose first stroke, of 8 voxels, is autosaved, and who has made a second.
AT_WORK = """
import os, resource, signal, sys
from pathlib import Path
import numpy as np, pytest
from holistic_consistency.core.errors import StorageError
from holistic_consistency.scene import autosave
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.workbench import Workbench
from support.results import STRAIGHT
from support.scenes import Stage, paint

out = Path(sys.argv[1])
autosave.PAUSE_SECONDS = 0
stage = Stage()
review = CohortReview(Workbench(stage.scene), reviewer="Ada")
review.open_folder(out)
review.open_case("best")
paint(review.workbench.begin_editing(), "label_2", STRAIGHT, np.s_[0:2, 0:2, 0:2])
review.tick()
assert review.autosaved
paint(review.workbench.edit_node, "label_2", STRAIGHT, np.s_[0:2, 0:2, 4:6])

def nothing_can_be_stored(cause):
    review.tick()
    assert "not autosaved" in review.notice and cause in review.notice, review.notice
    for action in (lambda: review.decide("accepted"), lambda: review.next_case(unsaved="keep")):
        with pytest.raises(StorageError, match=cause):
            action()
    assert review.case == "best" and review.workbench.has_unsaved_edits
"""


def at_work(out, code):
    paths = os.pathsep.join([str(TESTING), str(TESTING.parent / "HolisticConsistency")])
    command = [sys.executable, "-B", "-c", f"{AT_WORK}{textwrap.dedent(code)}\nos._exit(0)", out]
    environment = os.environ | {"PYTHONPATH": paths}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def recovered_voxels(bench, out):
    review = CohortReview(bench, reviewer="Ada")
    review.open_folder(out)
    review.resume()
    assert (review.case, review.history, review.outcome.unreadable) == ("best", [], ())
    review.restore_draft()
    assert review.draft is None
    return review.decide("accepted").changed_voxels["spleen"]


@pytest.fixture
def out():
    # Not under pytest's folder, which no other user may enter.
    folder = Path(tempfile.mkdtemp())
    yield results.write_cohort(folder)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("action", "room", "unfinished"),
    [
        ("review.tick()", 900, "drafts/.*.npz"),
        ("review.decide('accepted')", 900, "decisions/.*.nrrd"),
        ("review.decide('accepted', comment='long ' * 9000)", 20000, "decisions/.*.json"),
    ],
    ids=["draft", "mask", "decision"],
)
def test_a_process_killed_in_the_middle_of_a_write(bench, out, action, room, unfinished):
    # The kernel kills it at the very byte that passes the limit, and no handler runs.
    ended = at_work(
        out,
        f"""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        {action}
        """,
    )
    assert ended.returncode == -signal.SIGXFSZ, ended.stderr
    assert [path.stat().st_size for path in out.glob(f"cases/best/{unfinished}")] == [room]
    assert recovered_voxels(bench, out) == 8


def test_a_disk_that_takes_no_more_loses_nothing(bench, out):
    ended = at_work(
        out,
        """
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        nothing_can_be_stored("free space")
        assert len(list(out.glob("cases/best/d*s/*"))) == 1
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        review.close()
        """,
    )
    assert ended.returncode == 0, ended.stderr
    assert recovered_voxels(bench, out) == 16


def test_a_full_disk_loses_nothing(bench, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user can't mount a small disk; the limit on file sizes stands in")
    try:
        ended = at_work(
            results.write_cohort(tmp_path),
            """
            with pytest.raises(OSError, match="No space"):
                (out / "filler").write_bytes(bytes(2**21))
            nothing_can_be_stored("free space")
            """,
        )
        assert ended.returncode == 0, ended.stderr
        (tmp_path / "filler").unlink()
        assert recovered_voxels(bench, tmp_path) == 8
    finally:
        # The review may still be reading ahead.
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_read_only_folder_can_be_looked_at_and_loses_nothing(bench, out):
    ended = at_work(
        out,
        """
        def allow(mode):
            for path in (out, *out.rglob("*")):
                path.chmod(mode)

        allow(0o555)
        user = os.geteuid()
        # Root may write anywhere.
        os.seteuid(user or 65534)
        nothing_can_be_stored("Permission denied")
        visitor = CohortReview(Workbench((other := Stage()).scene), reviewer="Bo")
        visitor.open_folder(out)
        assert visitor.resume() and len(visitor.rows) == 5
        assert "Colleagues can't see" in visitor.notice
        os.seteuid(user)
        allow(0o755)
        review.close()
        """,
    )
    assert ended.returncode == 0, ended.stderr
    assert recovered_voxels(bench, out) == 16
