"""On loading, a wildcard's places are set right by what the shard knows of its rigs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from rigwatch.config import RigConfig
from rigwatch.daemon.logs import log
from rigwatch.daemon.routing import Router
from rigwatch.io.state.members import Members
from rigwatch.io.state.store import Store


def restore_places(router: Router, store: Store) -> None:
    """Admit again the rigs whose files under `members/` may be the damaged ones."""
    for settings, members in _wildcards(router):
        for rig in sorted(store.watched() - router.rigs.keys()) if members.was_damaged else ():
            with suppress(ValueError):
                former = RigConfig.model_validate_json(store.settings_of(rig))
                is_alike = former.max_rigs and former.topic_patterns() == settings.topic_patterns()
                if is_alike and members.admit(rig):
                    router.rigs[rig] = settings


def free_places(router: Router, unheard: Iterable[str]) -> list[str]:
    """Take back the places that were given unproven to rigs that are still `unheard`."""
    freed = []
    for rig in unheard:
        for settings, members in _wildcards(router):
            if rig in members.unproven and router.rigs.get(rig) is settings:
                log.info("place freed, because nothing that it sent was of use", rig=rig)
                members.release(rig)
                del router.rigs[rig]
                freed.append(rig)
    return freed


def _wildcards(router: Router) -> Iterator[tuple[RigConfig, Members]]:
    return ((each, places) for each, places in router.wildcards if isinstance(places, Members))
