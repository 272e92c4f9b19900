"""What the commands that send samples share."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click


class FiniteFloatRange(click.FloatRange):
    """A range that also refuses `nan` and `inf`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not finite", param, ctx)


SECONDS = FiniteFloatRange(min=0, min_open=True)
BROKER_HELP = "mqtt://[user:password@]host:port, or mqtts:// for TLS."

speed_flag = click.option(
    "--speed",
    type=FiniteFloatRange(min=0),
    default=1.0,
    metavar="X",
    help="Times real time; 0 is as fast as the broker takes them.  [default: 1]",
)
start_flag = click.option(
    "--start",
    type=FiniteFloatRange(min=0, max=2**32),
    metavar="T",
    help="Sample time of the first sample, in Unix seconds. On a broker the default is now.",
)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the block in good order, and is no failure."""
    # asyncio.run turns SIGINT into a cancellation, but only from the default handler, which a
    # shell's background job lacks.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler)}
    for stop in signal.Signals:
        # Windows has no SIGHUP, and under nohup it stays ignored.
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) != signal.SIG_IGN:
            before[stop] = signal.signal(stop, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
