"""Whole pieces of array work on one core each, which is faster than each operation on all cores in turn."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

PieceT = TypeVar("PieceT")
ResultT = TypeVar("ResultT")
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

# The limit on BLAS belongs to the whole process. Whoever finds the cores taken works alone.
_CORES = threading.Lock()


def in_threads(work: Callable[[PieceT], ResultT], pieces: Sequence[PieceT]) -> list[ResultT]:
    """`work` on each piece, in order."""
    if len(pieces) < 2:
        return list(map(work, pieces))
    with shared_cores() as spread:
        return list(spread(work, pieces))


def one_ahead(work: Callable[[PieceT], ResultT], pieces: Iterable[PieceT]) -> Generator[ResultT]:
    """`work` on each piece, in order. Each but the first is done while the caller uses the one before."""
    waiting = iter(pieces)
    for result in map(work, islice(waiting, 1)):
        with ThreadPoolExecutor(1) as thread:
            for piece in waiting:
                following = thread.submit(work, piece)
                yield result
                result = following.result()
        yield result


@contextmanager
def shared_cores() -> Iterator[Spread]:
    """A `map` over as many threads as BLAS may use, so that `OMP_NUM_THREADS` holds here too.

    BLAS has one thread meanwhile: after a product on several, its idle ones spin and take the cores.
    """
    with ExitStack() as stack:
        spread: Spread = map
        if _CORES.acquire(blocking=False):
            stack.callback(_CORES.release)
            threads = min((library["num_threads"] for library in _blas().info()), default=os.cpu_count() or 1)
            if threads > 1:
                stack.enter_context(_blas().limit(limits=1))
                spread = stack.enter_context(ThreadPoolExecutor(threads)).map
        yield spread


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
