"""Running the command line in this process, as its entry point does."""

import contextlib
import io
from types import SimpleNamespace
from unittest import mock

from holistic_consistency.cli.main import main


def run_command(*words):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["holistic-consistency", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ended:
            return SimpleNamespace(status=ended.code, out=out.getvalue(), err=err.getvalue())
    raise AssertionError("the command gave no exit status")
