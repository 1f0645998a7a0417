"""A client of `rtl_tcp`."""

from __future__ import annotations

import socket
import struct

from emitprint.errors import UsageError
from emitprint.io.choices import Choices, require_rate
from emitprint.io.datatypes import CU8
from emitprint.io.live.link import Link, LinkDownError, Piece, Reassembler, host_and_port

DEFAULT_PORT = 1234
CONNECT_SECONDS = 3.0

_GREETING_BYTES = 12
# The server starts its first transfer from the dongle as it greets, and only then reads our commands.
_TRANSFER_SAMPLES, _TUNING_SECONDS = 1 << 17, 0.25
_SET_FREQUENCY, _SET_RATE, _SET_GAIN_MODE, _SET_GAIN = 1, 2, 3, 4


class RtlTcpLink(Link):
    def __init__(self, spec: str, choices: Choices, gain: float | None) -> None:
        self._address = host_and_port(spec, DEFAULT_PORT)
        self._datatype = choices.datatype or CU8
        self.format = self._datatype.name
        self.sample_rate = require_rate(spec, choices.sample_rate)
        self.frequency = choices.frequency
        self._commands = _commands(self.sample_rate, self.frequency, gain)
        self.tuning_samples = max(_TRANSFER_SAMPLES, round(_TUNING_SECONDS * self.sample_rate))
        self._socket: socket.socket | None = None

    def open(self) -> None:
        self._socket = socket.create_connection(self._address, CONNECT_SECONDS)
        self._reassembler = Reassembler(self._datatype)
        greeting = b""
        try:
            while len(greeting) < _GREETING_BYTES:
                greeting += _receive(self._socket, _GREETING_BYTES - len(greeting))
        except TimeoutError as error:
            raise LinkDownError("the server sent no greeting; rtl_tcp serves one client at a time") from error
        if not greeting.startswith(b"RTL0"):
            raise LinkDownError("the server is not rtl_tcp")
        self._socket.sendall(self._commands)

    def read(self, timeout: float) -> Piece | None:
        assert self._socket is not None
        self._socket.settimeout(timeout)
        try:
            return Piece(self._reassembler.decode(_receive(self._socket, 1 << 18)))
        except TimeoutError:
            return None

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()


def _receive(connection: socket.socket, most: int) -> bytes:
    if received := connection.recv(most):
        return received
    raise LinkDownError("the server closed the connection")


def _commands(rate: float, frequency: float | None, gain: float | None) -> bytes:
    # The server acknowledges nothing: given a rate that it cannot set, it would go on at another.
    if not (225_000 < rate <= 300_000 or 900_000 < rate <= 3_200_000):
        raise UsageError("an RTL-SDR takes a --rate above 225k up to 300k, or above 900k up to 3.2M")
    commands = struct.pack(">BI", _SET_RATE, round(rate))
    if frequency is not None:
        if not 0 <= frequency < 2**32 - 1:
            raise UsageError("rtl_tcp cannot tune above 4.29 GHz")
        commands += struct.pack(">BI", _SET_FREQUENCY, round(frequency))
    if gain is not None:
        commands += struct.pack(">BIBi", _SET_GAIN_MODE, 1, _SET_GAIN, round(10 * gain))
    return commands
