"""Raw samples piped in from another program."""

from __future__ import annotations

import queue
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

from emitprint.errors import InputError
from emitprint.io.choices import Choices, require_rate
from emitprint.io.faults import reading
from emitprint.io.live.link import Link, Piece, Reassembler


class StandardInputLink(Link):
    reopens_when_silent = False

    def __init__(self, spec: str, choices: Choices) -> None:
        self.sample_rate = require_rate(spec, choices.sample_rate)
        if choices.datatype is None:
            raise InputError(
                spec, "the sample format is not stated; give it with --format (rtl_sdr writes cu8)"
            )
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError(spec, "nothing is piped to standard input")
        self._spec = spec
        self.format = choices.datatype.name
        self.frequency = choices.frequency
        self._reassembler = Reassembler(choices.datatype)
        self._received: queue.Queue[bytes | OSError] = queue.Queue(16)
        self._closed = threading.Event()

    def open(self) -> None:
        # Windows cannot wait on a pipe with a timeout, hence a thread. It reads unbuffered, because
        # Python aborts at exit if a daemon thread holds the buffer's lock.
        pipe = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        threading.Thread(target=self._pump, args=(pipe,), name="standard input", daemon=True).start()

    def _pump(self, pipe: BinaryIO) -> None:
        while not self._closed.is_set():
            try:
                received = pipe.read(1 << 18)
            except OSError as error:
                self._received.put(error)
                return
            if received is None:  # the other end made the pipe non-blocking
                self._closed.wait(0.005)
                continue
            self._received.put(received)
            if not received:
                return

    def read(self, timeout: float) -> Piece | None:
        try:
            received = self._received.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(received, OSError):
            with reading(self._spec):
                raise received
        if not received:
            raise EOFError
        return Piece(self._reassembler.decode(received))

    def close(self) -> None:
        self._closed.set()
        with suppress(queue.Empty):
            self._received.get_nowait()  # frees the thread if it waits for room
