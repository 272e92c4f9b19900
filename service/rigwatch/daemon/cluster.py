"""Shards as long-running tasks on the workers of a Dask cluster.

No sample passes through Dask. It carries only each `ShardSpec`, and the supervisor's requests.
"""

import asyncio
import logging
import pickle
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any, NoReturn

from rigwatch.core.errors import RigwatchError
from rigwatch.daemon.backoff import Backoff
from rigwatch.daemon.host import ShardHost, ShardUnreachable
from rigwatch.daemon.logs import log
from rigwatch.daemon.shard_runner import ShardRunner
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.cluster import dask_client
from rigwatch.io.threads import task_group

POLL_S = 1.0
PING_S = 2.0


@asynccontextmanager
async def on_cluster(address: str) -> AsyncIterator[ShardHost]:
    """The workers of the scheduler at `address`, which may come and go, as may the scheduler."""
    cluster = _DaskHost(address)
    try:
        async with task_group() as tasks:
            polling = tasks.create_task(cluster.poll_workers(), name="poll workers")
            yield cluster
            polling.cancel()
    finally:
        await cluster.close()


class _DaskHost:
    """A `ShardHost` that starts each shard on the responsive worker with the fewest shards."""

    def __init__(self, address: str) -> None:
        self._address = address
        self.client: Any = None
        self._backoff = Backoff("cluster", f"not yet connected to the scheduler at {address}")
        self._listed = 0
        self._answering: list[str] = []
        self._worker_of: dict[int, str] = {}

    async def poll_workers(self) -> NoReturn:
        """Keep track of which workers answer. Dask itself waits 5 minutes for a paused one."""
        while True:
            try:
                await self._ping_workers()
            except (OSError, ShardUnreachable) as error:
                self._answering = []
                await self._backoff.wait(
                    ShardUnreachable(f"the cluster at {self._address}: {error}")
                )
            else:
                self._backoff.clear()
                await asyncio.sleep(POLL_S)

    async def close(self) -> None:
        if self.client is not None:
            with suppress(OSError):
                await self.client.close(timeout=PING_S)

    async def capacity(self) -> int:
        await self._require_workers()
        return self._listed

    async def start(self, spec: ShardSpec) -> "_ShardTask":
        await self._require_workers()
        worker = self._worker_of[spec.shard] = self._least_loaded(spec.shard)[0]
        task = _ShardTask(self, spec.shard, worker)
        await task.begin(spec)
        log.info("shard placed", shard=spec.shard, worker=worker)
        return task

    def rebalance(self, shard: int) -> bool:
        """If moving `shard` would even out the load, assign it its new worker and return True."""
        if not self._answering:
            return False
        worker, load = self._least_loaded(shard)
        if load >= list(self._worker_of.values()).count(self._worker_of[shard]) - 1:
            return False
        self._worker_of[shard] = worker
        return True

    async def call(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Run `function` on one worker, outside Dask's task graph."""
        try:
            return (await self.client.run(function, *arguments, workers=[worker]))[worker]
        except Exception as error:  # Dask has no one type for a worker or a scheduler that is gone.
            raise ShardUnreachable(f"the worker at {worker}: {error!r:.200}") from None

    async def _require_workers(self) -> None:
        deadline = time.monotonic() + 2 * PING_S
        while not self._answering:
            if time.monotonic() > deadline:
                raise ShardUnreachable(self._backoff.why)
            await asyncio.sleep(0.05)

    def _least_loaded(self, shard: int) -> tuple[str, int]:
        """The worker with the fewest shards other than `shard`, and how many it has."""
        loads = Counter(worker for each, worker in self._worker_of.items() if each != shard)
        return min(((each, loads[each]) for each in self._answering), key=lambda pair: pair[1])

    async def _ping_workers(self) -> None:
        if self.client is None or self.client.status != "running":
            await self.close()
            self.client = dask_client(self._address, asynchronous=True)
            await self.client
        async with asyncio.timeout(5 * PING_S):
            workers = sorted(await self.client.nthreads())
        faults = await asyncio.gather(*map(self._fault_of, workers))
        self._listed = len(workers)
        self._answering = [each for each, fault in zip(workers, faults, strict=True) if not fault]
        if not self._answering:
            raise ShardUnreachable(faults[0] if faults else "it has no workers")

    async def _fault_of(self, worker: str) -> str | None:
        """Why a worker cannot be used, or None if it can."""
        try:
            theirs = await asyncio.wait_for(self.call(worker, _ping), PING_S)
        except TimeoutError:
            return f"the worker at {worker} does not answer"
        except ShardUnreachable as error:
            return str(error)
        return None if theirs == _version() else f"the worker at {worker} has rigwatch {theirs}"


class _ShardTask:
    """The `ShardHandle` of a shard that runs as a Dask task."""

    def __init__(self, cluster: _DaskHost, shard: int, worker: str) -> None:
        self._cluster, self._shard, self._worker = cluster, shard, worker
        self._key = f"rigwatch-shard-{shard}-{secrets.token_hex(8)}"
        self._future: Any = None

    async def begin(self, spec: ShardSpec) -> None:
        # The spec holds secrets, and the scheduler would keep an argument of the task.
        try:
            async with asyncio.timeout(spec.config.lease):
                await self._cluster.call(self._worker, _prepare, self._key, pickle.dumps(spec))
        except TimeoutError:
            raise ShardUnreachable(f"the worker at {self._worker} does not answer") from None
        self._future = self._cluster.client.submit(
            _run, key=self._key, workers=[self._worker], priority=1
        )

    async def ask(self, method: str, *arguments: object) -> Any:
        answer = await self._cluster.call(self._worker, _ask, self._key, method, arguments)
        error, result = pickle.loads(answer)
        if error:
            raise error
        return result

    def should_move(self) -> bool:
        return self._cluster.rebalance(self._shard)

    async def stop(self) -> None:
        await self._cluster.call(self._worker, _stop, self._key)

    def kill(self) -> None:
        self._future.release()


# What follows runs on a worker.

_RUNNERS: dict[str, ShardRunner] = {}


@cache
def _version() -> str:
    return version("rigwatch")


def _ping() -> str:
    # Otherwise Dask logs every request, several times a second, among the shards' own lines.
    logging.getLogger("distributed.worker").addFilter(_is_not_a_call)
    return _version()


def _is_not_a_call(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith("Run out-of-band function")


def _prepare(key: str, spec: bytes) -> None:
    _RUNNERS[key] = ShardRunner(pickle.loads(spec))


def _run() -> None:
    from distributed import get_worker, secede

    key = str(get_worker().get_current_task())
    # The worker's own threads stay free, for other shards and other work.
    secede()  # type: ignore[no-untyped-call]
    try:
        _RUNNERS[key].run()
    finally:
        del _RUNNERS[key]


async def _ask(key: str, method: str, arguments: tuple[object, ...]) -> bytes:
    """Pass a request to a shard. The reply is pickled, so that the scheduler does not load it."""
    try:
        if key not in _RUNNERS:
            raise ShardUnreachable("its task has ended")
        return pickle.dumps((None, await asyncio.wrap_future(_RUNNERS[key].ask(method, arguments))))
    except RigwatchError as error:
        return pickle.dumps((error, None))


async def _stop(key: str) -> None:
    while runner := _RUNNERS.get(key):
        runner.stop()
        await asyncio.sleep(0.05)
