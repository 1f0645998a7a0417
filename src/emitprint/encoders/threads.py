"""Whole pieces of array work on one core each, which is faster than each operation on all cores in turn."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

PieceT = TypeVar("PieceT")
ResultT = TypeVar("ResultT")

# The limit on BLAS belongs to the whole process. Whoever finds the cores taken works alone.
_CORES = threading.Lock()


def in_threads(work: Callable[[PieceT], ResultT], pieces: Sequence[PieceT]) -> list[ResultT]:
    """`work` on each piece, in as many threads as BLAS may use, so that `OMP_NUM_THREADS` holds here too."""
    if len(pieces) < 2 or not _CORES.acquire(blocking=False):
        return list(map(work, pieces))
    try:
        blas = _blas()
        threads = min((library["num_threads"] for library in blas.info()), default=os.cpu_count() or 1)
        if threads < 2:
            return list(map(work, pieces))
        with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, pieces))
    finally:
        _CORES.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
