"""In Slicer: the panel's tests. It takes the report's path, pytest's folder and its words."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any

import slicer

NAME = "HolisticConsistency"
ROOT = Path(__file__).resolve().parents[2]


class Recorder:
    """A pytest plug-in. A test counts as not started until it has an outcome."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.outcomes[report.nodeid] = report.outcome

    def pytest_collection_finish(self, session: Any) -> None:
        self.outcomes |= {item.nodeid: "never started" for item in session.items}

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # So that each error in Slicer's log can be traced to its test.
        logging.info("Starting test %s", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.nodeid] = report.outcome


def require_installed_copy() -> None:
    if NAME not in sys.modules:
        sys.exit(f"Slicer {slicer.app.applicationVersion} did not load the installed extension.")
    installed = Path(slicer.app.extensionsManagerModel().extensionInstallPath(NAME)).resolve()
    for name in (NAME, f"{NAME}Lib", "holistic_consistency"):
        file = Path(__import__(name).__file__ or "").resolve()
        if not file.is_relative_to(installed):
            sys.exit(f"Slicer takes {name} from {file}, and not from the installed extension.")


def main(report: str, packages: str, *words: str) -> None:
    require_installed_copy()
    print(f"Slicer {slicer.app.applicationVersion}, revision {slicer.app.revision}")
    sys.path.append(packages)
    import pytest

    os.chdir(ROOT)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # The project's own `pythonpath` would put the clone's code before the installed one.
    options = ["-o", "pythonpath=Testing", "-o", "testpaths=Testing/panel"]
    # Captured output would never reach Slicer's log.
    options += ["--capture=no", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    recorder = Recorder()
    code = pytest.main([*options, *words], plugins=[recorder])
    content = {"code": int(code), "outcomes": recorder.outcomes}
    Path(report).write_text(json.dumps(content), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
