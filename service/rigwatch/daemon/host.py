"""What the supervisor needs of a place where shards run."""

from typing import Any, Protocol

from rigwatch.core.errors import RigwatchError
from rigwatch.daemon.plan import Plan

# What a shard says of its state until its rigs are back.
LOADING = "being loaded"


class Lost(RigwatchError):
    """The shard's process or worker has gone, or does not answer."""


class Run(Protocol):
    """One life of one shard."""

    async def ask(self, question: str, *arguments: str) -> Any:
        """The answer to one of `Shard`'s questions. It raises what the shard raised, or `Lost`."""

    def should_move(self) -> bool:
        """Whether the shard would be better started again elsewhere."""

    async def dismiss(self) -> None:
        """Have the shard stop in good order, and wait for that."""

    def abandon(self) -> None:
        """Wait no longer. If the shard cannot be killed, the lease will shut it out."""


class Host(Protocol):
    async def capacity(self) -> int:
        """How many shards can work at once."""

    async def start(self, plan: Plan) -> Run:
        """Start an `Agent` for `plan`."""
