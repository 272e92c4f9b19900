"""Shards as processes of this machine. Requests and replies are pickled over a pair of pipes.

A shard stops when its standard input closes, so none outlives a supervisor that is killed.
"""

import asyncio
import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from rigwatch.daemon.host import ShardUnreachable
from rigwatch.daemon.shard_runner import ShardRunner
from rigwatch.daemon.shard_spec import ShardSpec
from rigwatch.io.threads import in_thread

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Otherwise glibc returns each large temporary array to the system, and faults it in again.
_REUSE_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**24))


class ProcessHost:
    """A `ShardHost` that starts each shard as a child process."""

    async def capacity(self) -> int:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

    async def start(self, spec: ShardSpec) -> "_ShardProcess":
        try:
            return _ShardProcess(spec)
        except OSError as error:
            raise ShardUnreachable(f"no process could be started: {error}") from None


class _ShardProcess:
    """The `ShardHandle` of a shard that runs as a child process."""

    def __init__(self, spec: ShardSpec) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as shard; shard.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_REUSE_MEMORY | os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for the supervisor, which stops us in good order.
        )
        assert self._process.stdin
        self._requests = _pickle_writer(self._process.stdin)
        self._requests.put(spec)
        self._numbers = itertools.count()
        self._open: dict[int, Future[Any]] = {}
        self._ended = asyncio.create_task(in_thread(self._read_answers), name="answers")

    async def ask(self, method: str, *arguments: object) -> Any:
        number = next(self._numbers)
        self._open[number] = Future()
        self._open[number].set_running_or_notify_cancel()
        answer = asyncio.wrap_future(self._open[number])
        self._requests.put((number, method, arguments))
        try:
            await asyncio.wait([answer, self._ended], return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
            raise ShardUnreachable(f"its process ended with status {self._ended.result()}")
        finally:
            answer.cancel()
            del self._open[number]

    def should_move(self) -> bool:
        return False

    async def stop(self) -> None:
        self._requests.put(None)
        await asyncio.wait([self._ended])

    def kill(self) -> None:
        self._requests.put(None)
        self._process.kill()

    def _read_answers(self) -> int:
        assert self._process.stdout
        for number, error, result in _read_pickles(self._process.stdout):
            if answer := self._open.get(number):
                answer.set_exception(error) if error else answer.set_result(result)
        return self._process.wait()


def serve() -> None:
    """The main function of a shard's process."""
    answers = _pickle_writer(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    requests = _read_pickles(os.fdopen(os.dup(0), "rb"))
    if not (spec := next(requests, None)):
        return
    runner = ShardRunner(spec)

    def reply(number: int, answer: Future[object]) -> None:
        if not answer.cancelled():
            error = answer.exception()
            answers.put((number, error, None if error else answer.result()))

    def listen() -> None:
        with suppress(RuntimeError):  # The runner has stopped.
            for number, method, arguments in requests:
                runner.ask(method, arguments).add_done_callback(partial(reply, number))
        runner.stop()

    threading.Thread(target=listen, daemon=True).start()
    runner.run()
    os._exit(0)  # All is saved, and a thread may be stuck in a call to a dead server.


def _read_pickles(pipe: IO[bytes]) -> Iterator[Any]:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _pickle_writer(pipe: IO[bytes]) -> SimpleQueue[object]:
    """A queue that a thread pickles into `pipe`, so that no caller blocks. None closes it."""
    queue: SimpleQueue[object] = SimpleQueue()

    def write() -> None:
        with suppress(OSError), pipe:
            while (message := queue.get()) is not None:
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()

    threading.Thread(target=write, daemon=True).start()
    return queue
