"""Adding a model from a window that must never wait."""

import sys
from collections.abc import Mapping
from pathlib import Path

from holistic_consistency.core.child_process import python_variables
from holistic_consistency.core.child_task import ChildTask
from holistic_consistency.core.user_folder import HOME_VARIABLE, user_folder
from holistic_consistency.models.named.scratch import sweep
from holistic_consistency.models.named.store import store_folder


class AddModelTask(ChildTask):
    """`add_model` in another process. Its `result` is the list of notes for the user.

    Any Python from 3.11 on will do. One with the engine also tries the model.
    """

    def __init__(
        self,
        name: str,
        source: str,
        *,
        sha256: str | None = None,
        configuration: str | None = None,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(
            Path(__file__).with_name("adding.py"),
            "notes_of_adding",
            {"name": name, "source": source, "sha256": sha256, "configuration": configuration},
            python,
            python_variables(environment) | {HOME_VARIABLE: str(user_folder())},
        )

    def poll(self) -> bool:
        if has_gone := super().poll():
            # What a cancelled process was writing.
            sweep(store_folder())
        return has_gone
