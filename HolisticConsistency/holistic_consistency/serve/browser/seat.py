"""The windows that are connected. One at a time has the seat, and only that one sees or acts.

A server has one scene. So a decision is always stored under the name that the seated window gave,
and another window must take the seat over, which ends the first one's turn.
"""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType, web

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.review.scene.cohort_cases import CaseClaimedError
from holistic_consistency.review.scene.cohort_review import TICK_SECONDS
from holistic_consistency.review.scene.workbench import UnsavedEditsError
from holistic_consistency.serve.browser.actions import perform
from holistic_consistency.serve.browser.description import describe
from holistic_consistency.serve.browser.desk import Desk

_GUIDE_TICK_SECONDS = 0.05
_QUESTIONS = {UnsavedEditsError: "unsaved", CaseClaimedError: "claimed"}
_log = logging.getLogger(__name__)


class _Window:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self.replies: list[dict[str, Any]] = []
        # One update at a time is on its way, so a slow link skips pictures and never lags.
        self.ready = True


class Seat:
    def __init__(self, folder: Path, scans: Path | None, log: Path) -> None:
        self._log = log
        self._wake = asyncio.Event()
        self._windows: list[_Window] = []
        self._seated: _Window | None = None
        self.desk = Desk(folder, scans, self._wake.set)

    async def attend(self, socket: web.WebSocketResponse) -> None:
        window = _Window(socket)
        self._windows.append(window)
        try:
            async for message in socket:
                if message.type == WSMsgType.TEXT:
                    self._receive(window, message.data)
        finally:
            self._windows.remove(window)
            if window is self._seated:
                self._seated = None
                # If no draft can be written, the edits wait in the scene for their author.
                self._attempt(self.desk.leave)

    async def keep_time(self) -> None:
        last = 0.0
        while True:
            await asyncio.sleep(_GUIDE_TICK_SECONDS)
            self._attempt(self.desk.guide.tick)
            if time.monotonic() - last >= TICK_SECONDS:
                self._attempt(self.desk.review.tick)
                last = time.monotonic()

    async def keep_windows_current(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            for window in list(self._windows):
                with contextlib.suppress(ConnectionError):
                    await self._update(window)

    async def close_windows(self) -> None:
        closing: list[Awaitable[bool]] = [window.socket.close() for window in self._windows]
        await asyncio.gather(*closing, return_exceptions=True)

    def _receive(self, window: _Window, text: str) -> None:
        try:
            message = json.loads(text)
            action, values = message["action"], dict(message.get("values", {}))
        except (ValueError, TypeError, KeyError):
            return
        self._wake.set()
        if action == "ready":
            window.ready = True
            return
        if action == "sit":
            reply = self._attempt(lambda: self._sit(window, **values))
        elif window is self._seated:
            reply = self._attempt(
                lambda: perform(self.desk, action, message.get("showing"), values)
            )
        else:
            reply = {"error": "This window does not have the review, so nothing was done."}
        self._attempt(self.desk.catch_up)
        if "id" in message:
            window.replies.append(reply | {"id": message["id"]})
            self.desk.touch()

    def _sit(self, window: _Window, name: str, take_over: bool = False) -> dict[str, str] | None:
        other = self._seated if self._seated is not window else None
        if other and not take_over:
            return {"question": "occupied", "error": self.desk.review.reviewer}
        self.desk.welcome(name)
        self._seated = window
        if other:
            other.replies.append({"unseated": self.desk.review.reviewer})
        return None

    def _attempt(self, action: Callable[[], Any]) -> dict[str, Any]:
        """The reply that tells how it went. No fault ends the server, which may hold edits."""
        try:
            answer = action()
        except HolisticConsistencyError as error:
            return {"error": str(error), "question": _QUESTIONS.get(type(error))}
        except Exception as error:
            _log.exception("An action failed")
            return {"error": f"{type(error).__name__}: {error}. The details are in {self._log}."}
        return answer if isinstance(answer, dict) else {"said": answer}

    async def _update(self, window: _Window) -> None:
        if not window.ready:
            return
        update: dict[str, Any] = {"frames": [], "crosses": {}}
        pictures: list[bytes] = []
        if window is self._seated:
            update["error"] = self._attempt(lambda: self._draw(update, pictures)).get("error")
        update["replies"], window.replies = window.replies, []
        if "state" in update or pictures or update["replies"]:
            window.ready = False
            # One message, so that the page never has a picture without its description.
            head = json.dumps(update).encode()
            await window.socket.send_bytes(b"".join([len(head).to_bytes(4), head, *pictures]))

    def _draw(self, update: dict[str, Any], pictures: list[bytes]) -> None:
        desk = self.desk
        desk.catch_up()
        if not desk.described:
            desk.described = True
            update["state"] = describe(desk)
        for tag, view in desk.layout.views.items() if desk.bench.result else ():
            if view.stale and view.sized:
                picture = view.picture()
                place = {"tag": tag, "showing": desk.showing, "bytes": len(picture)}
                update["frames"].append(view.geometry() | place)
                pictures.append(picture)
            # One view's move shifts the cross in the others, which need no new picture for that.
            update["crosses"][tag] = desk.layout.crossing(view)
