"""The configuration file, read into frozen settings."""

from rigwatch.config.checking import validated
from rigwatch.config.loading import load_table, read_tables
from rigwatch.config.servers import MqttSettings
from rigwatch.config.tables import LogSettings, RigConfig, Tables, check_rig_name

__all__ = [
    "LogSettings", "MqttSettings", "RigConfig", "Tables", "check_rig_name", "load_table",
    "read_tables", "validated",
]  # fmt: skip
