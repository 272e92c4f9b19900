"""What a shard is given when it starts."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rigwatch.daemon.config import Config
from rigwatch.daemon.routing import TopicRouter
from rigwatch.io.state.layout import ShardLayout
from rigwatch.io.state.wildcard_slots import WildcardSlots


@dataclass(frozen=True, slots=True, repr=False)
class ShardSpec:
    """All that is needed to start one shard: the configuration, and which shard it is.

    With `forwards_events`, the shard also passes its events to the supervisor. The messages of the
    rigs that are `suspended` are stored, but not fitted.
    """

    config: Config
    layout: ShardLayout
    shard: int
    forwards_events: bool = False
    suspended: frozenset[str] = frozenset()

    @property
    def folder(self) -> Path:
        return self.layout.folder_of(self.shard)

    @property
    def session(self) -> str:
        return self.layout.session_of(self.shard)

    def owns(self, rig: str) -> bool:
        return self.layout.shard_of(rig) == self.shard

    def router(self) -> TopicRouter:
        return TopicRouter(self.config, self.owns, partial(WildcardSlots, self.config.state_dir))
