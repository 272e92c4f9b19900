"""On loading, a wildcard's places are set right by what the shard knows of its rigs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from rigwatch.config import RigConfig
from rigwatch.daemon.logs import log
from rigwatch.daemon.routing import TopicRouter
from rigwatch.io.state.store import ShardStore
from rigwatch.io.state.wildcard_slots import WildcardSlots


def restore_slots(router: TopicRouter, store: ShardStore) -> None:
    """Admit again the rigs whose files under `members/` may be the damaged ones."""
    for settings, slots in _wildcards(router):
        for rig in sorted(store.watched() - router.rigs.keys()) if slots.was_damaged else ():
            with suppress(ValueError):
                former = RigConfig.model_validate_json(store.settings_of(rig))
                is_alike = former.max_rigs and former.topic_patterns() == settings.topic_patterns()
                if is_alike and slots.admit(rig):
                    router.rigs[rig] = settings


def free_unused_slots(router: TopicRouter, silent: Iterable[str]) -> list[str]:
    """Take back the places that were given unproven to rigs that are still `silent`."""
    freed = []
    for rig in silent:
        for settings, slots in _wildcards(router):
            if rig in slots.unverified and router.rigs.get(rig) is settings:
                log.info("place freed, because nothing that it sent was of use", rig=rig)
                slots.release(rig)
                del router.rigs[rig]
                freed.append(rig)
    return freed


def _wildcards(router: TopicRouter) -> Iterator[tuple[RigConfig, WildcardSlots]]:
    return ((each, slots) for each, slots in router.wildcards if isinstance(slots, WildcardSlots))
