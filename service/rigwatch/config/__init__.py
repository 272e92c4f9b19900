"""The configuration file, read into frozen settings."""

from rigwatch.config.checking import validated
from rigwatch.config.loading import load_table, read_tables
from rigwatch.config.servers import MqttSettings
from rigwatch.config.tables import ConfigTables, LogSettings, RigConfig, check_rig_name

__all__ = [
    "ConfigTables",
    "LogSettings",
    "MqttSettings",
    "RigConfig",
    "check_rig_name",
    "load_table",
    "read_tables",
    "validated",
]  # fmt: skip
