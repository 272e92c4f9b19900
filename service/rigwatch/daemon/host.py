"""What the supervisor needs of a place where shards run."""

from typing import Any, Protocol

from rigwatch.core.errors import RigwatchError
from rigwatch.daemon.shard_spec import ShardSpec

# What a shard says of its state until its rigs are back.
LOADING = "being loaded"


class ShardUnreachable(RigwatchError):
    """The shard's process or worker has gone, or does not answer."""


class ShardHandle(Protocol):
    """One life of one shard."""

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `Shard`. Raises what the shard raised, or `ShardUnreachable`."""

    def should_move(self) -> bool:
        """Whether the shard would be better started again elsewhere."""

    async def stop(self) -> None:
        """Have the shard stop in good order, and wait for that."""

    def kill(self) -> None:
        """Wait no longer. If the shard cannot be killed, the lease will shut it out."""


class ShardHost(Protocol):
    async def capacity(self) -> int:
        """How many shards can work at once."""

    async def start(self, spec: ShardSpec) -> ShardHandle:
        """Start an `ShardRunner` for `spec`."""
