"""The steps of an installation, as generators that yield whenever they can only wait."""

import contextlib
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from holistic_consistency.core.child_process import ChildProcess
from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.core.progress import ProgressState
from holistic_consistency.install.builds import STANDARD, title
from holistic_consistency.install.pip_run import PipRun, explain, into_folder
from holistic_consistency.install.plan import INSTALL_PYTHON, PYTHON_VERSION, Plan
from holistic_consistency.install.probing import Probe, Problem
from holistic_consistency.install.store import Engine, Store, remove_unused

# Where the bar stands when each stage ends.
_DOWNLOADED, _UNPACKED = 0.6, 0.9
_SLICE_SECONDS = 0.03
# It knows the addresses and the checksums of Python's standalone builds.
_DOWNLOADER = "uv>=0.8"


class Installation:
    """Carries out a plan. Its caller holds the store's lock, and tidies the store afterwards."""

    def __init__(self, store: Store, plan: Plan, log: list[str]) -> None:
        self._store, self._plan, self._log = store, plan, log
        self._downloaded = 0
        self._python: Path | None = None

    def run(self) -> Generator[ProgressState, None, Probe]:
        """Try each build in turn, and make the first that works current. Returns its probe."""
        plan = self._plan
        passed_over: list[Problem] = []
        for build in plan.builds:
            plan.check_space(build)
            folder, temporary = self._store.new_folders()
            try:
                probe = yield from self._install(build, folder, temporary)
            except _UnusableBuildError as error:
                if build == plan.builds[-1]:
                    raise
                cause = f"{title(build, plan.system)} could not be used, so another build was."
                passed_over.append(Problem(cause, str(error), blocks=False))
                yield from tidying(remove_unused(folder))
                yield from tidying(remove_unused(temporary))
            else:
                break
        # With no GPU to lose, one build is as good as another.
        probe.problems += passed_over if plan.gpus else []
        return probe

    def _install(
        self, build: str, folder: Path, temporary: Path
    ) -> Generator[ProgressState, None, Probe]:
        plan, wanted = self._plan, dict(self._plan.requirements)
        self._downloaded, self._python = 0, plan.python
        if plan.is_native and not plan.python:
            self._python = yield from self._download_python(folder, temporary)
        if build != STANDARD:
            # Alone, or pip would take a newer torch from its own index, whatever the build.
            source = ["--index-url", f"{plan.torch_index}/{build}", "--retries=2"]
            fetch = ["download", "--no-deps", "--dest", str(temporary), *source, wanted["torch"]]
            if failure := (yield from self._pip(fetch, build, temporary, one_source=True)):
                raise _UnusableBuildError(failure)
            wanted["torch"] = str(next(temporary.glob("torch-*.whl")))
        source = ["--no-index", "--find-links", str(plan.wheels)] if plan.wheels else []
        install = [*into_folder(folder), *source, *wanted.values()]
        if failure := (yield from self._pip(install, build, temporary, one_source=bool(source))):
            # Such as a CUDA build whose libraries the user's index lacks.
            lacking = "offers no wheel" in failure
            raise (_UnusableBuildError if lacking else InputError)(failure)
        engine = Engine(folder, {}, self._python)
        probe = Probe(environment=engine.environment, requirements=plan.requirements)
        yield from probing(probe, _UNPACKED)
        if not probe.works:
            causes = " ".join(problem.cause for problem in probe.problems)
            raise _UnusableBuildError(
                f"The new engine failed its check. {causes} "
                "Try another build of PyTorch, or choose a Python that has it."
            )
        versions = {name: found["version"] for name, found in probe.found["packages"].items()}
        self._store.make_current(replace(engine, versions=versions))
        return probe

    def _download_python(
        self, folder: Path, temporary: Path
    ) -> Generator[ProgressState, None, Path]:
        downloader = temporary / "uv"
        install = [*into_folder(downloader), _DOWNLOADER]
        if failure := (yield from self._pip(install, STANDARD, temporary, one_source=False)):
            raise InputError(failure)
        # It changes nothing outside the engine's folder.
        inside, wanted = folder / ".python", f"cpython-{PYTHON_VERSION}"
        command = [str(downloader / "bin" / "uv"), "python", "install"]
        command += ["--install-dir", str(inside), "--no-bin", "--no-cache"]
        command += [f"{wanted}-macos-aarch64-none"]
        with contextlib.closing(ChildProcess(command)) as process:
            exit_code = None
            while exit_code is None:
                yield ProgressState(0.0, "Downloading Python for Apple silicon")
                lines, exit_code = process.read()
                self._log.extend(lines)
        python = next(inside.glob(f"{wanted}.*/bin/python{PYTHON_VERSION}"), None)
        if exit_code or not python:
            raise InputError(f"Python for Apple silicon could not be downloaded. {INSTALL_PYTHON}")
        return python

    def _pip(
        self, arguments: list[str], build: str, temporary: Path, *, one_source: bool
    ) -> Generator[ProgressState, None, str | None]:
        """Returns why it failed, if it did."""
        pip, furthest = PipRun(arguments, temporary, one_source=one_source, python=self._python), 0
        try:
            while not pip.poll():
                furthest = max(furthest, pip.unpacked)
                yield self._progress(pip, build, furthest)
        finally:
            pip.process.close()
            self._log.extend(pip.lines)
        self._downloaded += pip.downloaded_bytes
        return explain("\n".join(pip.lines), self._plan.wheels) if pip.exit_code else None

    def _progress(self, pip: PipRun, build: str, unpacked: int) -> ProgressState:
        expected = self._plan.sizes(build)[0]
        if pip.to_unpack:
            start = _DOWNLOADED if expected else 0.0
            fraction = start + (_UNPACKED - start) * unpacked / pip.to_unpack
            return ProgressState(fraction, f"Unpacking: {unpacked} of {pip.to_unpack} packages")
        if not expected:
            return ProgressState(0.0, f"Reading {pip.package or 'the wheels'}")
        done = self._downloaded + pip.downloaded_bytes
        doing = f"Downloading {pip.package}" if pip.package else "Looking for packages"
        amounts = f"{done / 1e6:.0f} MB of an estimated {expected / 1e6:.0f} MB"
        return ProgressState(_DOWNLOADED * min(done / expected, 1), f"{doing}: {amounts}")


def tidying(removal: Iterator[None]) -> Iterator[ProgressState]:
    """An engine has tens of thousands of files, too many to remove between two paints."""
    since = time.monotonic()
    for _ in removal:
        if time.monotonic() - since > _SLICE_SECONDS:
            yield ProgressState(0.0, "Removing files that are no longer needed")
            since = time.monotonic()


def probing(probe: Probe, fraction: float) -> Generator[ProgressState, None, None]:
    """Follow a probe to its end, with the bar standing at `fraction`."""
    try:
        while not probe.poll():
            yield ProgressState(fraction, probe.message)
    finally:
        probe.cancel()


class _UnusableBuildError(HolisticConsistencyError):
    """Another build of torch may do."""
