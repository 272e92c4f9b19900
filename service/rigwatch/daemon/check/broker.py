"""What `check` finds out about the broker itself."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from rigwatch.config import MqttSettings
from rigwatch.io.mqtt import BrokerError, MqttConnection, connect, new_client_id
from rigwatch.io.sinks import PermanentDeliveryFailure, SinkUnavailable
from rigwatch.io.sinks.mqtt import PROBE, MqttSink
from rigwatch.io.subscriptions import refusal, subscribed

ECHO_S = 2.0


@dataclass(slots=True)
class BrokerCheckReport:
    """What `check` found at the broker: `failures` stop the daemon, `warnings` risk losses."""

    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def subscribe_to_all(
    broker: MqttSettings, filters: set[str], stack: AsyncExitStack, found: BrokerCheckReport
) -> list[MqttConnection]:
    """Subscribe with as many clients as it takes: a broker may limit a session's filters."""
    sessions = [await stack.enter_async_context(subscribed(broker, filters))]
    refused = sessions[0].refused
    with suppress(BrokerError):
        while refused and sessions[-1].granted:
            sessions.append(await stack.enter_async_context(subscribed(broker, refused)))
            refused = sessions[-1].refused
    sessions = [each for each in sessions if each.granted]
    if refused:
        found.failures.append(refusal(refused, granted=0))
    if len(sessions) > 1:
        found.warnings.append(
            f"It took only {len(sessions[0].granted):,} of the {len(filters):,} filters in one "
            f"session. Each shard is a session, so set `shards` well above {len(sessions)}."
        )
    if unsafe := [each for session in sessions for each in session.at_qos_0]:
        found.warnings.append(
            f"It granted only QoS 0 for {unsafe[0]!r}, so messages sent while the daemon is away "
            "will be lost. Let it grant QoS 1."
        )
    return [each.client for each in sessions]


async def check_sessions(broker: MqttSettings, found: BrokerCheckReport) -> None:
    """Warn if the broker does not keep sessions.

    It uses a new session, because resuming the daemon's would disconnect the daemon.
    """
    session = new_client_id()
    with suppress(BrokerError):  # Not every broker lets us subscribe to this topic.
        try:
            async with subscribed(broker, [PROBE.topic], session) as held:
                pass
            async with connect(broker, session, resume=True) as client:
                if held.granted and not client.resumed:
                    found.warnings.append(
                        "It lost a session as soon as we left, so messages sent while the daemon "
                        "is away will be lost. Let it keep sessions."
                    )
        finally:
            async with connect(broker, session):
                pass


async def check_rig_names(
    broker: MqttSettings, rigs: Sequence[str], found: BrokerCheckReport
) -> None:
    """Report rig names that the broker refuses or changes in the topics of events."""
    for mark in " .":
        if rig := next((each for each in rigs if mark in each), None):
            topic = f"rigwatch/{rig}/probe"
            try:
                async with MqttSink(broker).open() as send, subscribed(broker, [topic]) as held:
                    await send([topic.encode() + b"\n" + PROBE.payload])
                    echoes = await held.client.receive(ECHO_S if held.granted else 0)
            except PermanentDeliveryFailure as error:
                found.failures.append(f"The events of {rig!r} cannot be published: {error}.")
            except (SinkUnavailable, BrokerError) as error:
                found.warnings.append(f"The name {rig!r} could not be tried: {error}")
            else:
                if echoes and echoes[0].topic != topic:
                    found.warnings.append(
                        f"It turns {topic!r} into {echoes[0].topic!r}, so a subscriber to "
                        f"'rigwatch/+/alerts' will miss the alerts of {rig!r}. Rename the rig."
                    )
