"""Spreads independent tasks over this machine's cores or over a Dask cluster, through one loop.

A task only returns its result. The caller alone writes files, so a task that dies or runs twice does no harm.
"""

from __future__ import annotations

import logging
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Generic, Self, TypeVar

from emitprint.errors import EmitprintError, InputError, MissingExtraError, UsageError

log = logging.getLogger(__name__)

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

Message = tuple[int, str]  # a logging level and a text

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PATIENCE_S = 10
_DIED = "its process died, perhaps for lack of memory"
# PyTorch's seed and the log belong to a whole process, and a Dask worker may have several threads.
_ONE_TASK = threading.RLock()


@dataclass(frozen=True)
class Outcome(Generic[ResultT]):
    """Either a `result`, or the `failure` that prevented one."""

    result: ResultT | None = None
    failure: str | None = None
    messages: tuple[Message, ...] = ()  # the warnings and errors that the task logged


class Workers:
    """`jobs` processes of one thread each (by default one a core), or the Dask scheduler at `cluster`.

    One job is this process itself.
    """

    def __init__(self, jobs: int | None = None, cluster: str | None = None) -> None:
        if jobs is not None and (cluster or jobs < 1):
            raise UsageError("give --jobs a count of 1 or more, or give --cluster, but not both")
        self.cluster = cluster
        self._pool = _Cluster(cluster) if cluster else _Cores(jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def spread(
        self, work: Callable[[TaskT], ResultT], tasks: Iterable[TaskT]
    ) -> Iterator[tuple[TaskT, Outcome[ResultT]]]:
        """Each task with its outcome, as they finish. Tasks are drawn only as workers become free."""
        waiting = iter(tasks)
        running: dict[Future[Outcome[ResultT]], TaskT] = {}
        suspects: deque[TaskT] = deque()  # were lost with a process; each is tried again alone
        while True:
            alone = bool(suspects) and not running
            if alone:
                task = suspects.popleft()
                running[self._pool.submit(attempt, work, task)] = task
            elif not suspects:
                for _, task in zip(range(self._pool.capacity() - len(running)), waiting, strict=False):
                    running[self._pool.submit(attempt, work, task)] = task
            if not running:
                return
            for future in wait(running, None if alone else _PATIENCE_S, FIRST_COMPLETED).done:
                task = running.pop(future)
                try:
                    outcome = future.result()
                except CancelledError as error:
                    raise EmitprintError(f"{self.cluster}: the scheduler has gone") from error
                except Exception as error:  # not the task's own, which `attempt` has caught
                    if not alone and self._pool.may_retry(error):
                        suspects.append(task)
                        continue
                    outcome = Outcome(failure=_DIED if isinstance(error, BrokenExecutor) else _cause(error))
                yield task, outcome


def prepare_output(folder: Path) -> None:
    """Create the folder for the results, and find out before the first task if it takes none."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: --out must be a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(buffering=0, dir=folder) as file:
            file.write(b"\0")
    except OSError as error:
        raise InputError(folder, f"cannot be written: {error.strerror}") from error


@contextmanager
def held_messages() -> Iterator[list[Message]]:
    """Keep the library's log from being shown. After the block, the list holds its warnings and errors."""
    logger, handler, messages = logging.getLogger("emitprint"), BufferingHandler(1 << 30), list[Message]()
    handler.setLevel(logging.WARNING)
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield messages
    finally:
        logger.handlers, logger.propagate = before
        messages += dict.fromkeys((record.levelno, record.getMessage()) for record in handler.buffer)


def attempt(work: Callable[[TaskT], ResultT], task: TaskT) -> Outcome[ResultT]:
    """Run one task here, and catch its failure and its messages."""
    result, failure = None, None
    with _ONE_TASK, held_messages() as messages:
        try:
            result = work(task)
        except Exception as error:  # whatever goes wrong in one task, the others go on
            failure = _cause(error)
    return Outcome(result, failure, tuple(messages))


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, EmitprintError) else f"{type(error).__name__}: {error}"


class _Cores:
    def __init__(self, jobs: int | None) -> None:
        from joblib import cpu_count

        self._jobs = jobs or cpu_count()
        self._executor: Any = None
        # A process that has grown, as by loading PyTorch, is replaced between two tasks. Nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)

    def capacity(self) -> int:
        return self._jobs

    def submit(self, call: Callable[..., ResultT], *arguments: object) -> Future[ResultT]:
        if self._jobs == 1:
            done: Future[ResultT] = Future()
            done.set_result(call(*arguments))
            return done
        from joblib.externals.loky import get_reusable_executor

        # The number of threads changes how sums round, and training magnifies that. Dask's default is 1 too.
        threads = dict.fromkeys(_THREAD_SETTINGS, os.environ.get(_THREAD_SETTINGS[0], "1"))
        self._executor = get_reusable_executor(self._jobs, timeout=60, env=threads)  # anew if it broke
        return self._executor.submit(call, *arguments)

    def may_retry(self, error: Exception) -> bool:
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)


class _Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MissingExtraError("--cluster", "cluster") from error

        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its tracebacks repeat our errors
        self._address = address
        dask: Any = distributed
        try:
            self._client = dask.Client(address, timeout=_PATIENCE_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise EmitprintError(f"{address}: no Dask scheduler answers there ({error})") from error
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)  # a task may carry a model
        self._executor = self._client.get_executor(pure=False)
        if not self._client.nthreads():
            log.warning("%s has no worker yet; start one with: dask worker %s", address, address)

    def capacity(self) -> int:
        """One task a worker and one to spare: Dask would give a worker's idle threads the rest."""
        try:
            return len(self._client.nthreads()) + 1
        except (OSError, RuntimeError, AttributeError, CancelledError) as error:
            raise EmitprintError(f"{self._address}: the scheduler has gone") from error

    def submit(self, call: Callable[..., ResultT], *arguments: object) -> Future[ResultT]:
        # Dask would look inside dataclasses for futures and rebuild them; a partial is passed on as it is.
        return self._executor.submit(partial(call, *arguments))

    def may_retry(self, error: Exception) -> bool:
        """Dask's executor fails a task whose worker dies just as its result arrives.

        A task that has killed several workers is given no more.
        """
        from distributed import KilledWorker

        return not isinstance(error, KilledWorker)

    def close(self) -> None:
        self._client.close()
