"""The tables of the configuration, except those of the sinks, which are in `io.sinks`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rigwatch.config.files import ConfigPath, secret_of
from rigwatch.config.servers import MqttSettings
from rigwatch.config.web import WebSettings
from rigwatch.core.errors import InputError
from rigwatch.core.models.unit_system import UnitSystem
from rigwatch.core.settings import RigSettings, Settings
from rigwatch.core.wire import SourceSettings

MAX_RIGS = 20_000
MAX_NAME_LENGTH = 64


def check_rig_name(name: str) -> str:
    """Return `name` if it survives a topic, a URL and line protocol. Else raise `InputError`."""
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise InputError(
            f"a rig's name has 1 to {MAX_NAME_LENGTH} printable characters, "
            "and no space at either end"
        )
    if set(name) & set("/+#\\") or name in (".", ".."):
        raise InputError("a rig's name cannot hold / + # or \\, or be . or ..")
    return name


class LimitSettings(Settings):
    """What the daemon may hold."""

    queue_mb: float = Field(default=1024, gt=0)
    """Megabytes of one rig's messages that may wait on disk to be fitted. More are dropped."""
    outbox_events: int = Field(default=1_000_000, ge=1)
    """Events that may wait for each destination, in each shard. The oldest windows go first, and
    alerts last."""
    evidence_mb: float = Field(default=256, ge=0)
    """Megabytes of raw samples kept from around alerts. The oldest go first."""
    history_mb: float = Field(default=16, ge=1)
    """Megabytes of each rig's history. Its past is kept in wider and wider bands, to fit."""


class LogSettings(Settings):
    """The log, on standard error."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""
    format: Literal["text", "json"] = "text"
    """`text` is `key=value` pairs; `json` is one object a line."""


class RigConfig(RigSettings, SourceSettings):
    """One table under `[rigs]`."""

    silence: float = Field(30.0, gt=0)
    """Seconds by the wall clock without samples, after which `no_data` is raised. For modes the
    default is two windows and an hour, so that a logger may pause between hourly bursts."""

    @model_validator(mode="after")
    def _allows_for_bursts(self) -> Self:
        if self.analysis == "modal":
            self._default("silence", 2 * self.window + 3600)
        return self

    @property
    def has_units(self) -> bool:
        return any(channel.unit for channel in self.channels.values())

    def unit_system(self, channels: Iterable[str]) -> UnitSystem | None:
        return UnitSystem.of(self.working_units(channels), bool(self.mass))

    @model_validator(mode="after")
    def _has_its_analysis(self) -> Self:
        if self.analysis is not None:
            from rigwatch.core.analyses.registry import analysis_for  # Slow to import.

            analysis_for((), self)
        return self


class ConfigTables(Settings):
    """Relative paths start from the file's folder."""

    state_dir: ConfigPath = Field(Path("state"), validate_default=True)
    """The folder that holds baselines, alerts and everything not yet delivered."""
    shards: int | None = Field(None, ge=1, le=1024)
    """Groups into which the rigs are split, each with a process and an MQTT session of its own.
    By default one for each core, or each worker of a cluster, but no more than there are rigs."""
    lease: float = Field(10.0, ge=2, le=3600)
    """Seconds after which a shard that shows no sign of life is replaced."""
    mqtt: MqttSettings = MqttSettings()
    """The broker."""
    web: WebSettings = WebSettings()
    """The page, the API, the probes and the metrics."""
    limits: LimitSettings = LimitSettings()
    """Sizes of the queues and stores."""
    log: LogSettings = LogSettings()
    """The log."""
    rigs: dict[Annotated[str, AfterValidator(check_rig_name)], RigConfig] = Field(
        {}, max_length=MAX_RIGS
    )
    """The settings of each rig, by its name."""

    @property
    def most_rigs(self) -> int:
        """How many rigs there are once every wildcard is full."""
        return sum(rig.max_rigs or 1 for rig in self.rigs.values())

    @field_validator("web", mode="before")
    @classmethod
    def _token_is_a_secret(cls, web: Any, info: ValidationInfo) -> Any:
        if not isinstance(web, dict) or "token" not in web:
            return web
        try:
            return web | {"token": secret_of(web["token"], info)}
        except ValueError as error:
            raise ValueError(f"token: {error}") from None
