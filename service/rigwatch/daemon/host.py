"""The interface between the supervisor and whatever runs the shards."""

from typing import Any, Protocol

from rigwatch.core.errors import RigwatchError
from rigwatch.daemon.shard_spec import ShardSpec

# The problem that a shard reports until its rigs have been restored.
LOADING = "being loaded"


class ShardUnreachable(RigwatchError):
    """The shard's process or worker has gone, or does not answer."""


class ShardHandle(Protocol):
    """The supervisor's handle on one started shard. A restart gives a new handle."""

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `Shard`. Raises what the shard raised, or `ShardUnreachable`."""

    def should_move(self) -> bool:
        """Whether the shard would be better started again elsewhere."""

    async def stop(self) -> None:
        """Ask the shard to save its state and stop, and wait for that."""

    def kill(self) -> None:
        """End the shard now, where that is possible. Otherwise its lease will fence it off."""


class ShardHost(Protocol):
    """Where shards run: processes of this machine, or the workers of a Dask cluster."""

    async def capacity(self) -> int:
        """How many shards can work at once."""

    async def start(self, spec: ShardSpec) -> ShardHandle:
        """Start a `ShardRunner` for `spec`."""
