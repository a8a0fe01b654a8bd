"""The page, its assets and its socket. Only the socket carries data, and it needs a session."""

import errno
import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from holistic_consistency.core.errors import InputError

_PAGE = Path(__file__).with_name("page")
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "Open the newest address that the review printed. Each opens one window, once."
_PROTOCOL = "review"
_LARGEST_MESSAGE = 2**20
_HEARTBEAT_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Give another with --port, or leave --port out."
            ) from error
        raise InputError(
            f"The review can't listen on {host}, port {port} ({error.strerror}). "
            "Check --host and --port."
        ) from error


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can reach it."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def address_of(listener: socket.socket, token: str) -> str:
    """The URL that opens one window. One that listens everywhere goes by the machine's name."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={token}"


class Tokens:
    """A token is exchanged once for a session's secret, since it stays in the browser's history.

    `announce` is handed each new token, so that another window can always be opened.
    """

    def __init__(self, announce: Callable[[str], None]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._announce = announce
        self._sessions: list[str] = []

    def exchange(self, token: str) -> str | None:
        """A new secret, or None unless `token` is the current one, which is then replaced."""
        if not _equal(token, self.token):
            return None
        self.token = secrets.token_urlsafe(24)
        self._sessions.append(secrets.token_urlsafe(32))
        self._announce(self.token)
        return self._sessions[-1]

    def admits(self, secret: str) -> bool:
        """Whether `exchange` ever gave this secret."""
        return any(_equal(secret, session) for session in self._sessions)


def _equal(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode())


def application(
    tokens: Tokens, attend: Callable[[web.WebSocketResponse], Awaitable[None]]
) -> web.Application:
    """`attend` is handed each window's socket, until that closes.

    The secret is in no address and no cookie: a cookie for localhost would also go to every other
    user's server on a shared machine. A reload thus comes without it, so the page is open to all.
    """
    # Read once, so that no request ever names a file.
    index = (_PAGE / "index.html").read_text(encoding="utf-8")
    assets = {path.name: path.read_bytes() for path in _PAGE.iterdir() if path.suffix in _TYPES}

    async def session(request: web.Request) -> web.Response:
        if not (secret := tokens.exchange((await request.read()).decode(errors="replace"))):
            raise web.HTTPForbidden(text=_REFUSAL)
        return web.Response(text=secret)

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=index, content_type="text/html")

    async def asset(request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if name not in assets:
            raise web.HTTPNotFound
        kind = _TYPES[Path(name).suffix]
        return web.Response(body=assets[name], content_type=kind, charset="utf-8")

    async def connect(request: web.Request) -> web.WebSocketResponse:
        # The one header that a page can set on a websocket.
        offered = request.headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2]
        if not tokens.admits(offered.strip()):
            raise web.HTTPForbidden(text=_REFUSAL)
        connection = web.WebSocketResponse(
            protocols=[_PROTOCOL],
            max_msg_size=_LARGEST_MESSAGE,
            heartbeat=_HEARTBEAT_SECONDS,
            compress=False,
            timeout=1,
        )
        await connection.prepare(request)
        await attend(connection)
        return connection

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app = web.Application()
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", page)
    app.router.add_post("/session", session)
    app.router.add_get("/socket", connect)
    app.router.add_get("/assets/{name}", asset)
    return app
