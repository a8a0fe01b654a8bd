"""A launcher for the real Python, which notes how it was started."""

import os
import shlex
import sys


class Spy:
    def __init__(self, folder):
        self.python = folder / "python"
        self._pid = folder / "pid"
        self._environment = folder / "environment"
        pid, environment, real = (
            shlex.quote(str(path)) for path in (self._pid, self._environment, sys.executable)
        )
        self.python.write_text(
            f'#!/bin/sh\necho $$ > {pid}\nenv | grep ^STARTED_ > {environment}\nexec {real} "$@"\n'
        )
        self.python.chmod(0o755)

    @property
    def pid(self):
        return int(self._pid.read_text())

    def environment(self):
        return self._environment.read_text()

    def is_alive(self):
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return False
        return True
