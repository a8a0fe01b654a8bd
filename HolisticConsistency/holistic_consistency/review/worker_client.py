"""Starting the worker process and following it, without ever waiting for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    fraction: float
    message: str
