"""Telling listeners that something changed."""

from collections.abc import Callable


class Changes:
    """Round a change, as `with changes:`. Listeners hear of it once, even if it failed midway."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._depth = 0

    @property
    def under_way(self) -> bool:
        return self._depth > 0

    def notify(self) -> None:
        """Within a change it does nothing, since listeners hear at its end."""
        if not self.under_way:
            for listener in list(self.listeners):
                listener()

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self.notify()
