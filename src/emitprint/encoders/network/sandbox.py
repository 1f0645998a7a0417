"""Runs any graph in a second process, which is killed if it takes too much time or memory.

Within this process nothing would do: ONNX Runtime cannot be stopped inside an operator or while it folds
constants, and a whole number divided by zero ends the process that it runs in.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import psutil
import safetensors.numpy

from emitprint.encoders.network import worker
from emitprint.errors import UsageError

VARIABLE = "EMITPRINT_NETWORK_LIMITS"
SECONDS, SECONDS_A_BYTE = 5.0, 1e-6  # of CPU time, for one run; the bytes are the graph's
MEMORY, MEMORY_A_BYTE = 2 << 30, 8
WATCHED_EVERY = 0.01  # seconds


class OverLimitError(ValueError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"it takes more than {limit}; if you trust it, {VARIABLE}=4 allows four times that")


def allowance() -> float:
    """The user's factor on every limit."""
    with contextlib.suppress(ValueError):
        if (factor := float(os.environ.get(VARIABLE) or 1)) > 0:
            return factor
    raise UsageError(f"{VARIABLE} must be a positive number, such as 4")


def run_apart(graph: bytes, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Raises ValueError if the graph fails, and OverLimitError if it was stopped."""
    return _sandbox(os.getpid()).run(graph, names, inputs)


class _Sandbox:
    """One process, started when needed, which keeps the last graph loaded and runs one batch at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._loaded: bytes | None = None

    def run(self, graph: bytes, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        factor = allowance()
        seconds = factor * (SECONDS + SECONDS_A_BYTE * len(graph))
        memory = factor * (MEMORY + MEMORY_A_BYTE * len(graph))
        with self._lock:
            try:
                if self._child is None or self._child.poll() is not None:
                    self._start()
                request = (None if graph is self._loaded else graph, list(names), dict(inputs))
                arrays = safetensors.numpy.load(self._watched(request, seconds, memory))
            except BaseException:  # an interrupt too, which would leave the answer for the next request
                self.stop()
                raise
            self._loaded = None if worker.FAULT in arrays else graph
        if worker.FAULT in arrays:
            raise ValueError(arrays[worker.FAULT].tobytes().decode(errors="replace"))
        return [arrays[f".{name}"] for name in names]

    def stop(self) -> None:
        child, self._child, self._loaded = self._child, None, None
        if child:
            with contextlib.suppress(OSError), child:
                child.kill()

    def _start(self) -> None:
        self.stop()
        self._child = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
        # It gives its own id, since on Windows `sys.executable` can be a launcher.
        self._process = psutil.Process(int.from_bytes(self._answer()))

    def _watched(self, request: object, seconds: float, memory: float) -> bytes:
        assert self._child and self._child.stdin  # noqa: PT018
        process, answered = self._process, threading.Event()
        broken: list[str] = []
        deadline = sum(process.cpu_times()[:2]) + seconds

        def watch() -> None:
            with contextlib.suppress(psutil.Error):
                while not broken and not answered.wait(WATCHED_EVERY):
                    if process.memory_info().rss > memory:
                        broken.append(f"{memory / (1 << 30):.1f} GiB of memory")
                    elif sum(process.cpu_times()[:2]) > deadline:
                        broken.append(f"{seconds:.1f} CPU seconds")
                if broken:
                    process.kill()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            with contextlib.suppress(OSError):  # if it has ended, the missing answer says so
                pickle.dump(request, self._child.stdin)
                self._child.stdin.flush()
            return self._answer()
        finally:
            answered.set()
            watcher.join()
            if broken:
                raise OverLimitError(broken[0])

    def _answer(self) -> bytes:
        assert self._child and self._child.stdout  # noqa: PT018
        size = int.from_bytes(self._child.stdout.read(8))
        answer = self._child.stdout.read(size)
        if not size or len(answer) < size:
            raise ValueError("it ends the process that runs it")
        return answer


@cache
def _sandbox(process_id: int) -> _Sandbox:
    """A forked process must not share its parent's pipes."""
    sandbox = _Sandbox()
    atexit.register(lambda: sandbox.stop() if os.getpid() == process_id else None)
    return sandbox
