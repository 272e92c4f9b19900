"""Who may read, and who may change things."""

import hmac
import ipaddress
from typing import Literal
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rigwatch.config.web import WebSettings, is_loopback

MAX_BODY_BYTES = 4096
Access = Literal["open", "token", "read_only"]

# Probes and scrapers call a networked daemon by whatever name their platform gave it.
_FOR_MACHINES = ("/healthz", "/readyz", "/metrics")
_HEADERS = {
    # Plotly styles its plots inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def access(settings: WebSettings) -> Access:
    """What a change requires. A name in `hosts` means that other machines connect via a proxy."""
    if settings.token:
        return "token"
    return "open" if is_loopback(settings.host) and not settings.hosts else "read_only"


class AccessMiddleware:
    """Checks a request's host, origin, token and size, and adds the security headers.

    It refuses a request before its body is read, and no refusal quotes the request.
    """

    def __init__(self, app: ASGIApp, settings: WebSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._app
        if refusal := self._refusal(scope):
            status, why = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            answer = JSONResponse({"error": why}, status, challenge)
        await answer(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        any_name = scope["path"] in _FOR_MACHINES and not is_loopback(self._settings.host)
        if not any_name and not self._is_ours(_hostname("//" + headers.get("host", ""))):
            return 403, "To use this host name, add it to `hosts` in the daemon's [web] table"
        if scope["method"] in ("GET", "HEAD"):
            return None
        if self._is_from_another_site(headers):
            return 403, "Another site's page may not change anything"
        if access(self._settings) == "read_only":
            return 403, "This daemon is on a network, so changes need `token` in its [web] table"
        if (token := self._settings.token) and not _carries(headers, token.get_secret_value()):
            return 401, "The token is missing or wrong"
        # Across sites this type needs a CORS preflight, which this app never approves.
        if headers.get("content-type", "").partition(";")[0].strip() != "application/json":
            return 415, "Send the request as application/json"
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return 413, f"Send a Content-Length of at most {MAX_BODY_BYTES} bytes"
        return None

    def _is_ours(self, host: str) -> bool:
        """Whether `host` names this daemon. Any IP address does: DNS rebinding needs a name."""
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host in ("localhost", self._settings.host, *self._settings.hosts)
        return True

    def _is_from_another_site(self, headers: Headers) -> bool:
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return True
        origin = headers.get("origin")
        if origin is None or origin.partition("://")[2] == headers.get("host"):
            return False
        return _hostname(origin) not in self._settings.hosts  # A proxy may rewrite Host.


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _carries(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
