"""The receiving end of GNU Radio's ZMQ PUB, PUSH and REP sinks."""

from __future__ import annotations

import struct
from typing import Any

from emitprint.errors import MissingExtraError
from emitprint.io.choices import Choices, require_rate
from emitprint.io.datatypes import CF32
from emitprint.io.live.link import Link, LinkDownError, Piece, Reassembler, host_and_port
from emitprint.io.live.zmq_tags import has_header, split_header

# A bare tcp:// address is how GNU Radio shows a sink.
SOCKET_TYPES = {"zmq": "SUB", "tcp": "SUB", "zmq+sub": "SUB", "zmq+pull": "PULL", "zmq+req": "REQ"}
MOST_MESSAGE_BYTES = 64 << 20
_ITEMS_A_REQUEST = 1 << 16


class ZmqLink(Link):
    def __init__(self, spec: str, choices: Choices) -> None:
        try:
            import zmq
        except ImportError as error:
            raise MissingExtraError("reading from GNU Radio", "live") from error
        self._zmq = zmq
        host, port = host_and_port(spec)
        self._is_ipv6 = ":" in host
        self._endpoint = f"tcp://[{host}]:{port}" if self._is_ipv6 else f"tcp://{host}:{port}"
        self._type = SOCKET_TYPES[spec.partition(":")[0].lower()]
        self._datatype = choices.datatype or CF32
        self.format = self._datatype.name
        self.sample_rate = require_rate(spec, choices.sample_rate)
        self.frequency = choices.frequency
        # ZMQ restores a connection by itself, but not a request that was lost with it.
        self.reopens_when_silent = self._type == "REQ"
        self._context: Any = None

    def open(self) -> None:
        zmq = self._zmq
        self._context = zmq.Context()
        self._socket = self._context.socket(getattr(zmq, self._type))
        self._socket.maxmsgsize = MOST_MESSAGE_BYTES
        self._socket.ipv6 = self._is_ipv6
        # Without probes, a sender that lost power would look connected for ever.
        self._socket.tcp_keepalive = 1
        self._socket.tcp_keepalive_idle = self._socket.tcp_keepalive_intvl = 2
        if self._type == "SUB":
            self._socket.subscribe(b"")
        self._disconnections = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        try:
            self._socket.connect(self._endpoint)
        except zmq.ZMQError as error:
            raise LinkDownError(str(error)) from error
        self._reassembler = Reassembler(self._datatype)
        self._is_tagged: bool | None = None
        self._is_asking = False
        # An item is one sample, except that integer I and Q often go as an item each.
        self._continuity = _Continuity(self._datatype.size // (1 if self._datatype.kind == "f" else 2))

    def read(self, timeout: float) -> Piece | None:
        if self._type == "REQ" and not self._is_asking:
            self._socket.send(struct.pack("=I", _ITEMS_A_REQUEST))
            self._is_asking = True
        if self._disconnections.poll(0) and not self._socket.poll(0):
            raise LinkDownError("the sender closed the connection, or is another kind of ZMQ sink")
        if not self._socket.poll(round(1000 * timeout)):
            return None
        self._is_asking = False
        message = self._socket.recv_multipart()[-1]  # a PUB sink's key comes first
        if self._is_tagged is None and message:
            self._is_tagged = has_header(message)
        if not self._is_tagged:
            return Piece(self._reassembler.decode(message))
        offset, items = split_header(message)
        if after_gap := not self._continuity.follows(offset, len(items)):
            self._reassembler = Reassembler(self._datatype)
        return Piece(self._reassembler.decode(items), after_gap)

    def close(self) -> None:
        if self._context is not None:
            self._context.destroy(linger=0)


class _Continuity:
    """Finds dropped messages from their offsets, which count items of a size that is not sent."""

    def __init__(self, item_bytes: int) -> None:
        self._item_bytes = item_bytes
        self._last: tuple[int, int] | None = None

    def follows(self, offset: int, size: int) -> bool:
        last, self._last = self._last, (offset, size)
        if last is None:
            return True
        items, last_size = offset - last[0], last[1]
        if items > 0 and last_size % items == 0:
            # A drop only makes items look smaller, so a larger size is the true one: a sink of vectors.
            self._item_bytes = max(self._item_bytes, last_size // items)
        return items * self._item_bytes == last_size
