"""A small message must not be able to claim a great deal of memory."""

import json
import tracemalloc

import numpy as np
import pytest

from rigwatch.config import RigConfig
from rigwatch.core.samples import MOTIONS
from rigwatch.core.wire import Rejected
from rigwatch.daemon.pipeline import Pipeline
from rigwatch.io.state.records import JournalEntry
from tests.daemon.harness import START, payloads, replayed

CHANNELS = [f"{motion}_{number}" for number in range(1, 100) for motion in MOTIONS]


def message(channels, samples=2):
    columns = dict.fromkeys(CHANNELS[:channels], np.arange(samples).tolist())
    return json.dumps({"t0": START + 2, "rate": 200_000} | columns).encode()


def apply(pipeline, payload):
    return [*pipeline.apply(JournalEntry("message", 0, "rigwatch/press/samples", payload))]


def test_297_channels_at_200_khz_are_refused_before_they_take_memory_and_the_rig_goes_on(damaged):
    pipeline, good = Pipeline("press", RigConfig()), payloads(damaged[:6])
    tracemalloc.start()
    try:
        with pytest.raises(Rejected, match=r"297 channels at 200,000 Hz.*limit is 50,000,000"):
            apply(pipeline, message(297))
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    times = [event.time for each in good for event in apply(pipeline, each)]
    assert times == [each["time"] for each in replayed("press", {}, damaged[:6])] != []


@pytest.mark.parametrize(
    ("settings", "most"),
    [({}, 13), ({"window": 20}, 3), ({"lateness": 60}, 3), ({"window": 10, "hop": 10}, 4)],
)
def test_a_fast_rig_may_have_as_many_channels_as_its_times_leave_room_for(settings, most):
    pipeline = Pipeline("press", RigConfig(**settings))
    apply(pipeline, message(most))
    assert pipeline.heard is not None
    with pytest.raises(Rejected, match="in memory"):
        apply(Pipeline("press", RigConfig(**settings)), message(most + 1))


def test_a_refused_message_that_comes_again_is_no_repeat():
    """It is refused for the same reason, and is taken once the settings leave room for it."""
    pipeline = Pipeline("press", RigConfig())
    for _ in range(3):
        with pytest.raises(Rejected, match="in memory"):
            apply(pipeline, message(14))
    pipeline, _ = Pipeline.resume("press", RigConfig(lateness=1), pipeline.checkpoint(), [])
    apply(pipeline, message(14))
    assert pipeline.heard is not None and "repeated" not in pipeline.dropped()
