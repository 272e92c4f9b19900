"""The keys that every server has, and the broker's table."""

import re
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    field_validator,
    model_validator,
)

from rigwatch.config.checking import validated
from rigwatch.config.files import File, Secret
from rigwatch.core.settings import Settings


class ServerSettings(Settings):
    """An address, a login and certificates."""

    url: str
    username: str | None = None
    """The user to log in as."""
    password: Secret | None = None
    """Its password: `{ env = "NAME" }`, `{ file = "path" }` or the text itself."""
    ca_file: File | None = None
    """PEM certificates to trust in place of the system's."""
    cert_file: File | None = None
    """A PEM client certificate."""
    key_file: File | None = None
    """Its unencrypted private key, if `cert_file` does not hold it."""

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "https")

    @model_validator(mode="before")
    @classmethod
    def _split_login(cls, table: Any) -> Any:
        """Move `user:password@` from the URL to their own keys, so that it can be logged."""
        url = table.get("url") if isinstance(table, dict) else None
        if not (login := isinstance(url, str) and re.fullmatch(r"(\w+://)(.*)@(.*)", url)):
            return table
        username, _, password = (unquote(part) for part in login[2].partition(":"))
        return {"username": username, "password": password, **table, "url": login[1] + login[3]}

    @model_validator(mode="after")
    def _credentials_agree(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("certificates are given, but `url` does not ask for TLS")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.password and not self.username:
            raise ValueError("`password` needs `username`")
        return self


def checked_url(url: str, scheme: str, port: int) -> str:
    try:
        parts = urlsplit(url)
        plain = not (parts.query or parts.fragment or "@" in url or " " in url)
        if parts.scheme in (scheme, f"{scheme}s") and parts.hostname and parts.port != 0 and plain:
            parts.hostname.encode("idna")
            return url.rstrip("/")
    except ValueError:
        pass
    raise ValueError(f"write it as {scheme}://host:{port}, or with {scheme}s:// for TLS")


class MqttSettings(ServerSettings):
    """The broker."""

    url: str = "mqtt://127.0.0.1:1883"
    """`mqtt://host:port`, or `mqtts://host:port` for TLS."""

    @field_validator("url")
    @classmethod
    def _is_mqtt(cls, url: str) -> str:
        return checked_url(url, "mqtt", 1883)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """The broker that a `--broker` flag names, with any `user:password@` in it."""
        return validated(cls, {"url": url}, "--broker")
