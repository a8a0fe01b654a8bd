"""A launcher for the real Python, which notes how it was started."""

import os
import shlex


class Spy:
    def __init__(self, folder, python):
        self.python = folder / "python"
        self._pid = folder / "pid"
        self._environment = folder / "environment"
        pid, environment, real = (
            shlex.quote(str(path)) for path in (self._pid, self._environment, python)
        )
        self.python.write_text(
            f'#!/bin/sh\necho $$ > {pid}\nenv | cut -d= -f1 > {environment}\nexec {real} "$@"\n'
        )
        self.python.chmod(0o755)

    @property
    def pid(self):
        return int(self._pid.read_text())

    def variables(self):
        return self._environment.read_text().splitlines()

    def is_alive(self):
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return False
        return True
