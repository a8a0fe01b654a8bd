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

from support import results

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

TESTING = Path(__file__).parents[2]
# A reviewer whose first stroke, of 8 voxels, is autosaved, and who has made a second.
AT_WORK = """
import os, resource, signal, sys
from pathlib import Path
import numpy as np, pytest
from holistic_consistency.core.errors import StorageError
from holistic_consistency.review import session as polling
from holistic_consistency.review.scene import autosave
from holistic_consistency.review.session import ReviewSession
from support.results import STRAIGHT
from support.scenes import Stage, paint

out = Path(sys.argv[1])
autosave.PAUSE_SECONDS = polling.FILE_POLL_SECONDS = 0
stage = Stage()
session = ReviewSession(stage.scene, reviewer="Ada")
session.worklist.open_folder(out)
session.worklist.open_case("best")
paint(session.edits.begin(), "label_2", STRAIGHT, np.s_[0:2, 0:2, 0:2])
session.poll()
assert session.edits.autosaved
paint(session.edits.node, "label_2", STRAIGHT, np.s_[0:2, 0:2, 4:6])

def nothing_can_be_stored(cause):
    session.poll()
    notice = session.worklist.notice
    assert "not autosaved" in notice and cause in notice, notice
    decide, next_case = session.decisions.decide, session.worklist.next_case
    for action in (lambda: decide("accepted"), lambda: next_case(unsaved="keep")):
        with pytest.raises(StorageError, match=cause):
            action()
    assert session.worklist.case == "best" and session.edits.are_unsaved
"""


def at_work(out, code):
    paths = os.pathsep.join([str(TESTING), str(TESTING.parent / "HolisticConsistency")])
    command = [sys.executable, "-B", "-c", f"{AT_WORK}{textwrap.dedent(code)}\nos._exit(0)", out]
    environment = os.environ | {"PYTHONPATH": paths}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def recovered_voxels(session, out):
    session.worklist.open_folder(out)
    session.worklist.resume()
    assert (
        session.worklist.case,
        session.decisions.history,
        session.decisions.outcome.unreadable,
    ) == ("best", [], ())
    session.edits.restore_draft()
    assert session.edits.draft is None
    return session.decisions.decide("accepted").changed_voxels["spleen"]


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
        ("session.poll()", 900, "drafts/.*.npz"),
        ("session.decisions.decide('accepted')", 900, "decisions/.*.nrrd"),
        (
            "session.decisions.decide('accepted', comment='long ' * 9000)",
            20000,
            "decisions/.*.json",
        ),
    ],
    ids=["draft", "mask", "decision"],
)
def test_a_process_killed_in_the_middle_of_a_write(session, out, action, room, unfinished):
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
    assert recovered_voxels(session, out) == 8


def test_a_disk_that_takes_no_more_loses_nothing(session, out):
    ended = at_work(
        out,
        """
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        nothing_can_be_stored("free space")
        assert len(list(out.glob("cases/best/d*s/*"))) == 1
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        session.close()
        """,
    )
    assert ended.returncode == 0, ended.stderr
    assert recovered_voxels(session, out) == 16


def test_a_full_disk_loses_nothing(session, tmp_path):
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
        assert recovered_voxels(session, tmp_path) == 8
    finally:
        # The review may still be reading ahead.
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_read_only_folder_can_be_looked_at_and_loses_nothing(session, out):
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
        visitor = ReviewSession((other := Stage()).scene, reviewer="Bo")
        visitor.worklist.open_folder(out)
        assert visitor.worklist.resume() and len(visitor.worklist.rows) == 5
        assert "Colleagues can't see" in visitor.worklist.notice
        os.seteuid(user)
        allow(0o755)
        session.close()
        """,
    )
    assert ended.returncode == 0, ended.stderr
    assert recovered_voxels(session, out) == 16
