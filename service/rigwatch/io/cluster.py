"""A Dask cluster: connecting to it, and spreading work over it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from rigwatch.core.errors import InputError, RigwatchError

CONNECT_S = 10

Item = TypeVar("Item")
Result = TypeVar("Result")


def dask_client(address: str, *, asynchronous: bool = False) -> Any:
    """A client of the scheduler at `address`. An asynchronous one connects when it is awaited."""
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError(
            '--cluster needs Dask. In rigwatch\'s folder, run: pip install ".[cluster]"'
        ) from None
    try:
        get_address_host_port(address, strict=False)
    except (ValueError, NotImplementedError):
        raise InputError("--cluster: write the address as tcp://host:8786") from None
    # Every failure also arrives as an exception, which is reported once, with its context.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    return Client(  # type: ignore[no-untyped-call]
        address, timeout=CONNECT_S, asynchronous=asynchronous, set_as_default=False
    )


def spread(
    work: Callable[[Item], Result], items: Iterable[Item], cluster: str | None = None
) -> Iterator[Result]:
    """`map(work, items)`, on the workers of the scheduler at `cluster` if one is named.

    Results and failures come in order. A path in `items` must mean the same on every worker.
    """
    if cluster is None:
        yield from map(work, items)
        return
    try:
        client = dask_client(cluster)
    except OSError as error:
        raise RigwatchError(f"no Dask scheduler answers at {cluster}: {error}") from None
    with client:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_S)
            futures = [
                client.submit(partial(_single_threaded, work, each), pure=False) for each in items
            ]
            while futures:
                yield futures.pop(0).result()
        except (TimeoutError, CancelledError, KilledWorker) as error:
            raise RigwatchError(f"the cluster at {cluster} failed: {error}") from None


def _single_threaded(work: Callable[[Item], Result], item: Item) -> Result:
    threadpool_limits(1)
    return work(item)
