"""Kills and a full disk, injected where the product renames and removes files.

Every stored file gets its name by a rename, so these are the moments at which a folder changes.
"""

import contextlib
import errno
import itertools
from dataclasses import dataclass
from unittest import mock

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import HolisticConsistencyError


class Killed(BaseException):
    pass


@dataclass
class Fault:
    """`kind` is "kill", "full disk" or None. It begins after `moment` operations, and lasts."""

    kind: str | None = None
    moment: int = 0
    struck: bool = False

    @contextlib.contextmanager
    def injected(self):
        """What the fault makes the action raise ends here."""
        names = ["rename", "replace"] if self.kind else []
        if self.kind == "kill":
            # A dead process tidies nothing up.
            names += ["remove", "remove_empty", "discard"]
        calls = itertools.count()

        def failing(real):
            def operation(*arguments):
                if next(calls) < self.moment:
                    return real(*arguments)
                self.struck = True
                raise Killed if self.kind == "kill" else OSError(errno.ENOSPC, "No space left")

            return operation

        with contextlib.ExitStack() as stack:
            for name in names:
                real = getattr(busy_files, name)
                stack.enter_context(mock.patch.object(busy_files, name, failing(real)))
            try:
                yield
            except (Killed, HolisticConsistencyError):
                if not self.struck:
                    raise


@contextlib.contextmanager
def nothing_stored():
    """For clearing away the objects of a process that counts as killed."""
    quiet = dict.fromkeys(["remove", "discard"], lambda path: None)
    with mock.patch.multiple(busy_files, **quiet), Fault("full disk").injected():
        yield
