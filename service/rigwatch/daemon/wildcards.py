"""Repairs the slots of wildcard tables at start-up, from what the shard has stored."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from rigwatch.config import RigConfig
from rigwatch.daemon.logs import log
from rigwatch.daemon.routing import TopicRouter
from rigwatch.io.state.store import ShardStore
from rigwatch.io.state.wildcard_slots import WildcardSlots


def restore_slots(router: TopicRouter, store: ShardStore) -> None:
    """Give stored rigs their slots again, if a file under `members/` was damaged."""
    for settings, slots in _wildcards(router):
        for rig in sorted(store.watched() - router.rigs.keys()) if slots.was_damaged else ():
            with suppress(ValueError):
                former = RigConfig.model_validate_json(store.settings_of(rig))
                is_alike = former.max_rigs and former.topic_patterns() == settings.topic_patterns()
                if is_alike and slots.admit(rig):
                    router.rigs[rig] = settings


def free_unused_slots(router: TopicRouter, silent: Iterable[str]) -> list[str]:
    """Free the `unverified` slots of rigs that have never sent usable samples."""
    freed = []
    for rig in silent:
        for settings, slots in _wildcards(router):
            if rig in slots.unverified and router.rigs.get(rig) is settings:
                log.info("slot freed, because the rig has sent no usable samples", rig=rig)
                slots.release(rig)
                del router.rigs[rig]
                freed.append(rig)
    return freed


def _wildcards(router: TopicRouter) -> Iterator[tuple[RigConfig, WildcardSlots]]:
    return ((each, slots) for each, slots in router.wildcards if isinstance(slots, WildcardSlots))
