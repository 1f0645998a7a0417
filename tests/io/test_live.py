import os
import socket
import struct
import subprocess
import sys
import threading
import time
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from rtl_tcp_server import Drop, Restart, RtlTcpServer, Stall

from emitprint.errors import InputError, MissingExtraError, UsageError
from emitprint.io.live import Patience, open_live
from emitprint.io.sources import Overrides

RATE = Overrides(sample_rate=250e3)
HASTY = Patience(stall=0.3, first_retry=0.01, longest_retry=0.05)


def cu8(samples):
    return (samples.view(np.float32) * 128 + 128).astype(np.uint8).tobytes()


def segments(recording, count=None):
    """The samples of each segment. A watchdog ends a source that never delivers."""
    watchdog = threading.Timer(30, recording.stop)
    watchdog.start()
    try:
        blocks = list(recording.blocks(stop=count))
    finally:
        watchdog.cancel()
    lengths = [len(block.samples) for block in blocks]
    assert [block.start for block in blocks] == np.cumsum([0, *lengths])[:-1].tolist()
    assert 0 < min(lengths) <= max(lengths) <= 0.05 * recording.sample_rate
    grouped = groupby(blocks, lambda block: block.segment)
    return [np.concatenate([block.samples for block in group]).tolist() for _, group in grouped]


def test_rtl_tcp_is_tuned_and_split_samples_are_rejoined(noise):
    with RtlTcpServer([cu8(noise(60_000))], chunks=(1, 3, 4097)) as server:
        recording = open_live(server.url, Overrides(250e3, 433.92e6), gain=-1.0)
        assert segments(recording, 60_000) == [noise(60_000).tolist()]
    assert (recording.format, recording.frequency, recording.samples) == ("cu8", 433.92e6, None)
    assert server.commands == [(2, 250_000), (1, 433_920_000), (3, 1), (4, -10)]


@pytest.mark.parametrize("fault", [Drop(), Restart(0.2), Stall(60)], ids=["drop", "restart", "stall"])
def test_rtl_tcp_reconnects_into_a_new_segment(fault, noise):
    before, after, events = noise(3000, seed=1), noise(3000, seed=2), []
    with RtlTcpServer([cu8(before) + b"\x01", fault, cu8(after)]) as server:
        patience = HASTY if isinstance(fault, Stall) else None
        recording = open_live(server.url, RATE, on_event=events.append, patience=patience)
        assert segments(recording, 6000) == [before.tolist(), after.tolist()]
    assert [(event.kind, event.source) for event in events] == [
        ("outage", server.url),
        ("recovered", server.url),
    ]
    assert server.commands == [(2, 250_000)] * 2


def test_a_slow_consumer_is_no_outage(noise):
    events = []
    with RtlTcpServer([cu8(noise(30_000))]) as server:
        for _ in open_live(server.url, RATE, on_event=events.append, patience=HASTY).blocks(stop=15_000):
            time.sleep(0.35)
    assert events == []


def test_stop_from_another_thread_ends_an_outage_and_loses_nothing(noise):
    def stop_soon(_):
        threading.Timer(0.05, recording.stop).start()

    with RtlTcpServer([cu8(noise(100)), Restart(60)]) as server:
        recording = open_live(server.url, RATE, on_event=stop_soon, patience=Patience(first_retry=600))
        assert segments(recording) == [noise(100).tolist()]


def test_what_cannot_be_opened_says_why():
    with (
        RtlTcpServer([], greeting=b"HTTP/1.1 400 ") as server,
        pytest.raises(InputError, match="not rtl_tcp"),
    ):
        open_live(server.url, RATE)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"rtl_tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match="refused"):
            open_live(url, RATE)
        with pytest.raises(InputError, match="--rate"):
            open_live(url, Overrides())
        with pytest.raises(UsageError, match="900k"):
            open_live(url, Overrides(500e3))
    for spec in ("rtl_tcp://:1", "rtl_tcp://127.0.0.1:99999", "zmq://127.0.0.1", "udp://127.0.0.1:1"):
        with pytest.raises(UsageError):
            open_live(spec, RATE)
    with pytest.raises(InputError, match="--format"):
        open_live("-", RATE)


def tag_header(offset, *values):
    symbol = b"\x02\x00\x03key"
    tags = b"".join(struct.pack("=Q", offset) + symbol + value + b"\x01" for value in values)
    return struct.pack("=HBQQ", 0x5FF0, 1, offset, len(values)) + tags


TAG_VALUES = [
    b"\x04" + struct.pack(">d", 433e6),
    b"\x0c" + struct.pack(">IBQBd", 2, 11, 1_700_000_000, 4, 0.5),
    b"\x09\x07\x02\x00\x01a\x03\x00\x00\x00\x01\x06",
    b"\x0a" + struct.pack(">BIBx3f", 8, 3, 1, 1, 2, 3),
]


@pytest.fixture
def sink():
    """Bind a ZMQ socket and run `send(socket)` on it in a thread, once for each `send` given."""
    threads, done = [], threading.Event()

    def bind(context, kind, port=0):
        sender = context.socket(kind)
        sender.rcvtimeo = sender.sndtimeo = 20_000
        sender.bind(f"tcp://127.0.0.1:{port or '*'}")
        return sender

    def start(kind, *sends):
        def run(sender):
            for send in sends:
                if sender.closed:
                    sender = bind(zmq.Context(), kind, port)
                if kind == zmq.XPUB:
                    sender.recv()  # the subscription
                send(sender)
                if send is sends[-1]:
                    done.wait()
                sender.context.destroy(linger=2000)

        first = bind(zmq.Context(), kind)
        port = int(first.last_endpoint.rpartition(b":")[2])
        threads.append(threading.Thread(target=run, args=(first,), daemon=True))
        threads[-1].start()
        return f"{ {zmq.XPUB: 'zmq', zmq.PUSH: 'zmq+pull', zmq.REP: 'zmq+req'}[kind] }://127.0.0.1:{port}"

    yield start
    done.set()
    for thread in threads:
        thread.join()


def sending(messages):
    def send(sender):
        for message in messages:
            if sender.type == zmq.REP:
                assert struct.unpack("=I", sender.recv())[0] > 0
            sender.send_multipart([b"key", message] if sender.type == zmq.XPUB else [message])

    return send


KINDS = pytest.mark.parametrize("kind", [zmq.XPUB, zmq.PUSH, zmq.REP], ids=["pub", "push", "rep"])


@KINDS
@pytest.mark.parametrize("tagged", [False, True])
def test_zmq_sinks(kind, tagged, sink, noise):
    samples, edges = noise(20_000), [0, 1, 700, 19_000, 20_000]
    messages = [
        (tag_header(edges[number], *TAG_VALUES[:number], TAG_VALUES[-1]) if tagged else b"") + piece.tobytes()
        for number, piece in enumerate(np.split(samples, edges[1:-1]))
    ]
    assert segments(open_live(sink(kind, sending(messages)), RATE), 20_000) == [samples.tolist()]


@pytest.mark.parametrize("samples_an_item", [1, 10])
def test_a_jump_in_the_tagged_offset_starts_a_segment(samples_an_item, sink, noise):
    pieces = noise(4, 100)
    messages = [tag_header(at * 100 // samples_an_item) + pieces[at].tobytes() for at in (0, 1, 3)]
    recording = open_live(sink(zmq.XPUB, sending(messages)), RATE)
    assert segments(recording, 300) == [pieces[:2].ravel().tolist(), pieces[3].tolist()]


@KINDS
def test_a_restarted_flowgraph_starts_a_segment(kind, sink, noise):
    (before, after), events = noise(2, 100).tolist(), []
    received = threading.Event()

    def until_received(sender):
        sending([np.complex64(before).tobytes()])(sender)
        received.wait(20)

    def after_the_outage(sender):
        while not events:
            time.sleep(0.01)
        sending([np.complex64(after).tobytes()])(sender)

    recording = open_live(sink(kind, until_received, after_the_outage), RATE, on_event=events.append)
    blocks = recording.blocks()
    first = next(blocks)
    received.set()
    second = next(blocks)
    blocks.close()
    assert (first.samples.tolist(), second.samples.tolist()) == (before, after)
    assert first.segment != second.segment
    assert [event.kind for event in events] == ["outage", "recovered"]


def test_missing_libraries_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "zmq", None)
    monkeypatch.setitem(sys.modules, "SoapySDR", None)
    with pytest.raises(MissingExtraError, match='"live"'):
        open_live("zmq://127.0.0.1:1", RATE)
    with pytest.raises(InputError, match="python3-soapysdr"):
        open_live("soapy:driver=rtlsdr", RATE)


class Radio:
    """Stands in for a SoapySDR device. Its script holds samples to deliver, and codes to return."""

    def __init__(self, script):
        self.script, self.calls = script, []

    def __getattr__(self, name):
        answers = {"getSampleRate": 250_001.0, "getFrequency": 433.9e6, "hasGainMode": True}
        return lambda *arguments: self.calls.append((name, *arguments[2:])) or answers.get(name, 0)

    def readStream(self, stream, buffers, count, timeoutUs):
        step = self.script.pop(0) if self.script else -1
        if isinstance(step, int):
            return SimpleNamespace(ret=step, flags=0)
        buffers[0][:] = 9  # what lies beyond `ret` is not new data
        buffers[0][: len(step)] = step
        return SimpleNamespace(ret=len(step), flags=0)


def test_soapy_codes(monkeypatch, noise):
    a, b, c, d = noise(4, 50)
    radio, events = Radio([a, -1, b, -4, c, -2, d]), []
    codes = {"RX": 1, "TIMEOUT": -1, "CORRUPTION": -3, "OVERFLOW": -4, "END_ABRUPT": 8}
    constants = {f"SOAPY_SDR_{name}": code for name, code in codes.items()}
    monkeypatch.setitem(
        sys.modules, "SoapySDR", SimpleNamespace(Device=lambda _: radio, errToStr=str, **constants)
    )
    recording = open_live("soapy:driver=x", Overrides(250e3, 433.92e6), 20, events.append)
    assert (recording.sample_rate, recording.frequency) == (250_001, 433.9e6)
    assert segments(recording, 200) == [[*a, *b], c.tolist(), d.tolist()]
    assert [event.kind for event in events] == ["outage", "recovered"]
    assert radio.calls.count(("setGain", 20)) == radio.calls.count(("close",)) == 2


def test_standard_input_ends_with_its_pipe(monkeypatch, noise):
    def write():
        for piece in (stored[:3], stored[3:50_001], stored[50_001:] + b"\x01"):
            os.write(writer, piece)
        os.close(writer)

    stored = cu8(noise(50_000))
    reader, writer = os.pipe()
    threading.Thread(target=write).start()
    with os.fdopen(reader) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert segments(open_live("-", Overrides(250e3, format="cu8"))) == [noise(50_000).tolist()]


def test_a_program_exits_cleanly_while_its_pipe_is_silent():
    program = (
        "from emitprint.io.live import open_live; from emitprint.io.sources import Overrides;"
        "print(len(next(open_live('-', Overrides(1e6, format='cu8')).blocks()).samples))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(bytes(10))
        child.stdin.flush()
        assert (child.wait(60), child.stdout.read().strip()) == (0, b"5")


def test_a_replay_never_runs_ahead_of_the_signal(tmp_path, noise):
    noise(2000).tofile(tmp_path / "x_10k.cf32")
    began = time.monotonic()
    assert segments(open_live(str(tmp_path / "x_10k.cf32"), Overrides())) == [noise(2000).tolist()]
    assert time.monotonic() - began >= 0.2
