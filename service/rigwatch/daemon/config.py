"""The daemon's whole configuration."""

from collections.abc import Iterator
from pathlib import Path

from rigwatch.config import ConfigTables, read_tables, validated
from rigwatch.core.errors import InputError
from rigwatch.core.models.terms import INERTIA, term_named
from rigwatch.io.sinks import Sink, SinkSettings
from rigwatch.io.sinks.mqtt import MqttSink


class Config(SinkSettings, ConfigTables):
    """A whole configuration file."""

    def sinks(self) -> Iterator[Sink]:
        """A sink for each destination, not yet connected. Raises `InputError` for bad settings."""
        yield MqttSink(self.mqtt)
        for key in SinkSettings.model_fields:
            if isinstance(table := getattr(self, key), tuple):
                yield from (each.sink(f"{key}.{place}") for place, each in enumerate(table))
            elif table:
                yield table.sink(key)


def load_config(path: Path) -> Config:
    """Read a TOML file. An `InputError` names each wrong key."""
    config = validated(Config, read_tables(path), str(path), path.parent)
    if not config.rigs:
        raise InputError(f"{path}: rigs: there are none; add a table such as [rigs.press]")
    return config


def preflight(config: Config) -> None:
    """Refuse mistakes that only show when the parts are built. Nothing is connected or written."""
    list(config.sinks())
    for name, rig in config.rigs.items():
        for key, terms in (("keep", rig.keep), ("terms", rig.terms)):
            for term in set(terms) - {INERTIA}:
                try:
                    term_named(term)
                except InputError as error:
                    raise InputError(f"rigs.{name}.{key}: {error}") from None
