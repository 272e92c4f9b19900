"""Real servers on loopback, and the programs that tests need."""

from tests.servers.local import (
    Influx,
    Mosquitto,
    Nats,
    Prometheus,
    RabbitMq,
    Server,
    free_port,
    wait_for,
)
from tests.servers.programs import program

__all__ = [
    "Influx",
    "Mosquitto",
    "Nats",
    "Prometheus",
    "RabbitMq",
    "Server",
    "free_port",
    "program",
    "wait_for",
]
