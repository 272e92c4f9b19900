"""The API, as `status`, `ack` and `rebaseline` use it."""

import httpx

from rigwatch.config.web import is_loopback
from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.models.equation import Json

TIMEOUT_S = 30


class ApiClient:
    """A client of a running daemon's API. It sends the token only with changes."""

    def __init__(self, url: str, token: str = "") -> None:
        try:
            self._url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("The daemon's address must look like http://127.0.0.1:8750")
        if not (token.isascii() and token.isprintable()):
            raise InputError("The token holds characters that no token has")
        self._authorization = {"Authorization": f"Bearer {token}"} if token else {}

    def fleet(self) -> Json:
        """Every rig's summary, worst first, and the daemon's own problems."""
        return self._get({})

    def rig(self, name: str) -> Json:
        """One rig's summary."""
        found: list[Json] = self._get({"match": name})["rigs"]
        for each in found:
            if each["rig"] == name:
                return each
        raise InputError(f"The daemon has no rig {name!r}. `rigwatch status` lists its rigs")

    def change(self, action: str, **body: str) -> None:
        """Ask for `ack` or `rebaseline`."""
        self._request("POST", action, json=body, headers=self._authorization)

    def _get(self, query: dict[str, str]) -> Json:
        return self._request("GET", "rigs", params=query)

    def _request(self, method: str, path: str, **parts: dict[str, str]) -> Json:
        shown = self._url.copy_with(userinfo=b"")
        # A proxy named in the environment cannot reach this machine's loopback.
        proxied = not is_loopback(self._url.host)
        try:
            with httpx.Client(base_url=self._url, timeout=TIMEOUT_S, trust_env=proxied) as client:
                reply = client.request(method, f"api/{path}", **parts)  # type: ignore[arg-type]
            if reply.status_code == httpx.codes.NO_CONTENT:
                return {}
            answer: Json = reply.json()
            if reply.is_success and "rigs" in answer:
                return answer
            why = answer["error"]
        except httpx.HTTPError as error:
            raise RigwatchError(
                f"No daemon answers at {shown} ({error}). Is it running? Name another with --url"
            ) from None
        except (ValueError, KeyError, TypeError):
            raise RigwatchError(
                f"What answers at {shown} is not rigwatch (HTTP {reply.status_code})"
            ) from None
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            why += ". Set RIGWATCH_TOKEN, or pass the daemon's --config"
        raise (InputError if reply.is_client_error else RigwatchError)(why)
