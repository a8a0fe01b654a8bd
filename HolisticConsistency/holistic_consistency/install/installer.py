"""Setting up, checking and repairing the engine: all that a front end needs."""

import logging
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from pathlib import Path

from holistic_consistency.core.child_task import PACKAGE_FOLDER, ChildTask
from holistic_consistency.core.errors import HolisticConsistencyError, StorageError
from holistic_consistency.core.lock import Lock
from holistic_consistency.core.progress import ProgressState
from holistic_consistency.install.builds import Gpu
from holistic_consistency.install.installation import Installation, probing, tidying
from holistic_consistency.install.plan import Plan, make_plan
from holistic_consistency.install.probing import Probe
from holistic_consistency.install.requirements import REQUIREMENTS
from holistic_consistency.install.store import Store, engine_environment, why_not_ready

_Work = Generator[ProgressState, None, None]
_GPUS = (PACKAGE_FOLDER / "install" / "builds.py", "gpus_as_json")
_DEVICES = {"cpu": "the CPU", "cuda": "the NVIDIA GPU", "mps": "the Apple GPU"}

_log = logging.getLogger(__name__)


class Installer:
    """After `install` or `check`, call `poll` while `needs_polling`. Then read `error` and `probe`.

    `torch_index` is where CUDA and CPU builds of torch come from: see `builds.torch_index`.
    """

    def __init__(self, *, torch_index: str, requirements: Mapping[str, str] = REQUIREMENTS) -> None:
        self.progress: ProgressState | None = None
        self.error: str | None = None
        # Of the last check, or of the engine that was just installed.
        self.probe: Probe | None = None
        self._torch_index, self._requirements = torch_index, requirements
        self._store = Store()
        self._log: list[str] = []
        self._work: _Work | None = None
        self._tidying: _Work | None = None
        self._lock: Lock | None = None

    @property
    def need(self) -> str | None:
        """Why this Python can't score yet, if so. It starts no process, and so misses damage."""
        return why_not_ready(self._requirements)

    def plan(
        self, *, wheels: Path | None = None, build: str | None = None, gpus: list[Gpu] | None = None
    ) -> Plan:
        """For this Python's store. `make_plan` explains the arguments."""
        return make_plan(
            self._store.folder,
            self._requirements,
            torch_index=self._torch_index,
            wheels=wheels,
            build=build,
            gpus=gpus,
        )

    def install(self, plan: Plan) -> None:
        """Also the repair. An earlier engine stays current until the new one has passed."""
        self._begin(self._install(plan))

    def check(
        self, python: str | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        """Probe another `python`, or else this one, with the engine if there is one."""
        self._begin(self._check(python, environment))

    @property
    def running(self) -> bool:
        """Whether an installation or a check is under way."""
        return self._work is not None

    @property
    def needs_polling(self) -> bool:
        """While it is running, and until what is left over has been removed."""
        return self.running or self._tidying is not None

    @property
    def log(self) -> str:
        """What pip printed."""
        return "\n".join(self._log)

    def poll(self) -> None:
        """Do a little of the work. A failure ends it, and is put in `error`."""
        if self._work:
            try:
                self.progress = next(self._work)
            except StopIteration:
                self.cancel()
            except HolisticConsistencyError as error:
                self.error = str(error)
                self.cancel()
            except Exception as error:
                self.error = (
                    f"The installation failed ({type(error).__name__}: {error}). Try again."
                )
                self._log.append(traceback.format_exc())
                self.cancel()
        elif self._tidying and next(self._tidying, None) is None:
            self.close()

    def cancel(self) -> None:
        """pip and all that it started are killed, and `running` is false, at once."""
        if self._work:
            self._work.close()
            self._work = self.progress = None
            self._tidying = self._tidy()

    def close(self) -> None:
        """For the end of Slicer. What is left over goes after the next installation or check."""
        self.cancel()
        self._tidying = None
        if self._lock:
            self._lock.close()
            self._lock = None

    def _begin(self, work: _Work) -> None:
        self.close()
        self.error = self.probe = None
        self._log.clear()
        self._work, self.progress = work, ProgressState(0.0, "Starting")

    def _install(self, plan: Plan) -> _Work:
        self._store.refuse_newer()
        self._lock = self._store.lock()
        if not self._lock:
            raise StorageError(
                "Another Slicer is setting up the engine. Wait for it to finish; "
                "both will then use that engine."
            )
        yield from tidying(self._store.tidy())
        self.probe = yield from Installation(self._store, plan, self._log).run()

    def _check(self, python: str | None, environment: Mapping[str, str] | None) -> _Work:
        environment = environment if python else engine_environment()
        probe = Probe(python or sys.executable, environment, self._requirements)
        yield from probing(probe, 0.0)
        self.probe = probe

    def _tidy(self) -> _Work:
        try:
            if not self._lock and self._store.folder.exists():
                self._lock = self._store.lock()
            if self._lock:
                yield from tidying(self._store.tidy())
        except (OSError, StorageError) as error:
            _log.debug("Old engines stay until the next time (%s).", type(error).__name__)


class GuidedInstall:
    """An `Installer` as a window needs it: with words for how it went, and no call that waits.

    Call `poll` while `needs_polling`. Only `install` downloads.
    """

    def __init__(self, installer: Installer) -> None:
        self._installer = installer
        self._gpus: list[Gpu] | None = None
        self._listing: ChildTask | None = None
        self._on_success: Callable[[], None] = lambda: None
        self._python = sys.executable
        self.need: str | None = None
        # How the last installation or check ended.
        self.report: str | None = None
        self.warning: str | None = None
        self.error: str | None = None
        self.look_again()

    def look_again(self) -> None:
        """`need` is kept, since finding it reads files. Another Slicer can change it."""
        self.need = self._installer.need

    def plan(self, *, wheels: Path | None = None, build: str | None = None) -> Plan | None:
        """None until the GPUs are known: poll, and ask again."""
        if self._gpus is None and wheels is None:
            self._listing = self._listing or ChildTask(*_GPUS, {}, sys.executable, None)
            return None
        return self._installer.plan(wheels=wheels, build=build, gpus=self._gpus)

    def install(self, plan: Plan, on_success: Callable[[], None]) -> None:
        """`on_success` is called from `poll`, once the new engine has passed its check."""
        self.forget()
        self._on_success = on_success
        self._installer.install(plan)

    def check(
        self,
        python: str | None,
        environment: Mapping[str, str] | None,
        on_success: Callable[[], None] = lambda: None,
    ) -> None:
        """Without a `python`, this one is checked, with the engine if there is one."""
        self.forget()
        self._on_success, self._python = on_success, python or sys.executable
        self._installer.check(python, environment)

    def forget(self) -> None:
        """Clear the words on how the last installation or check ended."""
        self.report = self.warning = self.error = None

    @property
    def progress(self) -> ProgressState | None:
        """None unless an installation or check is under way."""
        return self._installer.progress

    @property
    def log(self) -> str:
        """What pip printed. Empty unless there is an `error`."""
        return self._installer.log if self.error else ""

    @property
    def needs_polling(self) -> bool:
        return self._listing is not None or self._installer.needs_polling

    def poll(self) -> None:
        """Do a little of the work. At its end, set `report` and `warning`, or `error`."""
        if self._listing and self._listing.poll():
            # Without an answer, the plan says that no GPU was found, and a build can be chosen.
            self._gpus = [Gpu(**gpu) for gpu in self._listing.result or ()]
            self._listing = None
        was_running = self._installer.running
        self._installer.poll()
        if was_running and not self._installer.running:
            self.look_again()
            self.error = self._installer.error
            if self._installer.probe:
                self._conclude(self._installer.probe)

    def cancel(self) -> None:
        """The earlier engine stays current. Go on polling, so that the rest is removed."""
        self._installer.cancel()
        self.report = "Cancelled. Nothing was changed."

    def close(self) -> None:
        """For the end of Slicer: every process is stopped."""
        self._installer.close()
        if self._listing:
            self._listing.cancel()
            self._listing.poll()

    def _conclude(self, probe: Probe) -> None:
        problems = "\n".join(str(each.for_python(self._python)) for each in probe.problems) or None
        if not probe.works:
            self.error = problems
            return
        self._on_success()
        device = _DEVICES.get(probe.found.get("devices", {}).get("chosen"))
        version = probe.found["packages"]["torch"]["version"]
        self.report = f"The engine works, with PyTorch {version}."
        self.report += f" It can use {device}." if device else ""
        self.warning = problems
