"""An rtl_tcp server on loopback that can split samples, stall, drop its client and restart."""

import itertools
import select
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

GREETING = b"RTL0" + struct.pack(">II", 5, 29)


@dataclass
class Stall:
    seconds: float


class Drop:
    """Close the connection. The next client gets what follows."""


@dataclass
class Restart:
    """Close the connection and refuse new ones for a while."""

    seconds: float


class RtlTcpServer:
    """Plays a script of cu8 bytes, Stall, Drop and Restart to one client at a time, then stays silent.

    The script may be an endless generator. With `sample_rate` the bytes are paced like a radio's.
    `commands` collects (opcode, value). Use as `with RtlTcpServer([...]) as server: ... server.url`.
    """

    def __init__(self, script, chunks=(4097, 1, 16383), sample_rate=None, greeting=GREETING):
        self.commands = []
        self.connections = 0
        self.finished = threading.Event()
        self._script, self._chunks = iter(script), itertools.cycle(chunks)
        self._sample_rate, self._greeting = sample_rate, greeting
        self._closing = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"rtl_tcp://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        self._listener.close()

    def _serve(self):
        while not self._closing.is_set():
            if not select.select([self._listener], [], [], 0.02)[0]:
                continue
            ending = None
            with self._listener.accept()[0] as client, suppress(OSError):
                self.connections += 1
                self._unparsed = b""
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ending = self._play(client)
                if isinstance(ending, Restart):
                    self._listener.close()
            if isinstance(ending, Restart):
                self._closing.wait(ending.seconds)
                self._listener = socket.create_server(("127.0.0.1", self.port))

    def _play(self, client):
        client.sendall(self._greeting[:5])
        client.sendall(self._greeting[5:])
        # Closing with commands unread would reset the connection and lose samples in flight.
        while not self._unparsed and not self._listen(client, 0.02):
            pass
        due = time.monotonic()
        for step in self._script:
            if isinstance(step, Drop | Restart):
                return step
            if isinstance(step, Stall):
                due = time.monotonic() + step.seconds
                self._listen_until(client, due)
            else:
                due = self._send(client, memoryview(step), due)
        self.finished.set()
        return self._listen_until(client, float("inf"))

    def _send(self, client, unsent, due):
        while unsent:
            self._listen(client, 0)
            if select.select([], [client], [], 0.02)[1]:
                sent = client.send(unsent[: next(self._chunks)])
                unsent = unsent[sent:]
                if self._sample_rate:
                    due += sent / 2 / self._sample_rate
                    self._listen_until(client, due)
        return due

    def _listen_until(self, client, due):
        while (left := due - time.monotonic()) > 0:
            self._listen(client, min(left, 0.02))

    def _listen(self, client, seconds):
        """Whether the client said anything. Raises ConnectionError when either side is done."""
        if self._closing.is_set():
            raise ConnectionAbortedError
        if not select.select([client], [], [], seconds)[0]:
            return False
        if not (received := client.recv(4096)):
            raise ConnectionResetError
        self._unparsed += received
        whole = len(self._unparsed) // 5 * 5
        self.commands += struct.iter_unpack(">Bi", self._unparsed[:whole])
        self._unparsed = self._unparsed[whole:]
        return True
