"""Discovery as unknown bursts gather. It runs in a process of its own, where it cannot hold up verdicts."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from emitprint.errors import EmitprintError
from emitprint.recipes.recipe import MIN_GROUP
from emitprint.registry import Registry
from emitprint.registry.discovering import NewDevice

log = logging.getLogger(__name__)

SHORTEST_PAUSE = 15.0
LONGEST_PAUSE = 600.0
_REST = 4  # times as long as a run took


class Discovery:
    """Runs a pause after an unknown burst is stored. The pause doubles for as long as nothing is found."""

    def __init__(self, registry: Registry, on_found: Callable[[list[NewDevice]], None]) -> None:
        self._registry, self._on_found = registry, on_found
        self._pause, self._rested_at = SHORTEST_PAUSE, 0.0
        self._waiting_since: float | None = None
        self._is_finishing = self._is_cancelled = False
        self._process: subprocess.Popen[bytes] | None = None
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._work, name="discovery", daemon=True)
        self._thread.start()

    def note_unknown(self) -> None:
        self._waiting_since = self._waiting_since or time.monotonic()

    def hasten(self) -> None:
        self._pause = SHORTEST_PAUSE

    def finish(self) -> None:
        """Give the bursts that still wait their run now, unless cancelled, and end."""
        self._is_finishing = True
        self._woken.set()
        while self._thread.is_alive():
            self._thread.join(0.05)
            if self._is_cancelled and (process := self._process):
                process.terminate()  # its change is one transaction, and the bursts stay kept

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self._is_cancelled = True

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._woken.wait(min(SHORTEST_PAUSE, 1))
            is_last, since, began = self._is_finishing, self._waiting_since, time.monotonic()
            if (
                since
                and not self._is_cancelled
                and (is_last or began >= max(since + self._pause, self._rested_at))
            ):
                self._waiting_since = None
                try:
                    self._run()
                except (EmitprintError, OSError, msgspec.DecodeError) as error:
                    log.warning("Discovery failed: %s", error)
                    self._pause = LONGEST_PAUSE
                self._rested_at = time.monotonic() + _REST * (time.monotonic() - began)

    def _run(self) -> None:
        if self._registry.unknown_count() < MIN_GROUP:
            return
        # -P keeps the working folder off the import path, and its own session keeps Ctrl-C for us to handle.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "emitprint", "discover", "--json", self._registry.path.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        ) as process:
            self._process = process
            if sys.platform != "win32":
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, process.pid, 10)
            lines, complaints = process.communicate()
        found = msgspec.json.Decoder(NewDevice).decode_lines(lines) if not process.returncode else []
        if process.returncode and not self._is_cancelled:
            last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
            raise EmitprintError(last_line.removeprefix("error: ") or f"exit status {process.returncode}")
        self._pause = SHORTEST_PAUSE if found else min(2 * self._pause, LONGEST_PAUSE)
        self._on_found(found)
