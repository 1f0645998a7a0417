import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import scene
import zmq
from rtl_tcp_server import Drop, Restart, RtlTcpServer, Stall
from scene import ENROLLED, OPTIONS, RATE, STRANGER, TUNING, air, until

from emitprint import InputError, Registry, load
from emitprint.io.datatypes import CU8
from emitprint.io.live import Patience
from emitprint.io.live.rtl_tcp import RtlTcpLink
from emitprint.monitor import discovery, keeper

MIXED = ((*ENROLLED, STRANGER), 3)
QUICK = Patience(stall=0.3, first_retry=0.01, longest_retry=0.05)
NEVER_STALLED = replace(QUICK, stall=60)  # however busy the machine


@pytest.fixture
def one_connection(monkeypatch):
    """Silence does not reopen the source, which could lose the samples that a test is just releasing."""
    monkeypatch.setattr(RtlTcpLink, "reopens_when_silent", False)


def seconds_of(stored):
    return len(stored) / 2 / RATE


def outcome(verdicts):
    rows = [(one.index, one.start, one.length, one.time, one.verdict, one.nearest) for one in verdicts]
    return rows, pytest.approx([one.score for one in verdicts], abs=1e-3)


@pytest.fixture(scope="module")
def from_file(enrolled, tmp_path_factory):
    path = scene.write(tmp_path_factory.mktemp("air") / "air.cu8", *MIXED)
    with Registry(enrolled) as registry:
        verdicts = registry.identify(load(path, **TUNING), remember=False)
    assert len(verdicts) == 12
    assert set(verdicts.verdict) == {"known", "unknown"}
    rows, scores = outcome(verdicts)
    return rows, scores.expected


@pytest.mark.parametrize("chunks", [(1 << 20,), (4097, 1, 16383), (333,)])
def test_rtl_tcp_gives_the_verdicts_of_the_file_however_it_is_chunked(watching, from_file, chunks):
    stored = air(*MIXED)[0]
    with RtlTcpServer([stored], chunks) as server, watching(server.url, duration=seconds_of(stored)) as seen:
        seen.thread.join()
    assert outcome(seen.verdicts) == from_file


def test_what_is_rejected_while_rtl_tcp_retunes_is_not_kept_and_raises_nothing(watching):
    # Each connection opens with a transfer from another band, and goes on with an enrolled device.
    other_band, own = air((STRANGER,), 8)[0][: 1 << 18], [air((0,), 3, take)[0] for take in (1, 2)]
    script = [other_band, own[0], Drop(), other_band, own[1]]
    duration = seconds_of(b"".join([other_band, other_band, *own]))
    with (
        RtlTcpServer(script) as server,
        watching(server.url, patience=NEVER_STALLED, duration=duration) as seen,
    ):
        seen.thread.join()
        assert [one.device for one in seen.registry.sightings()] == ["tx00"] * 6
        assert seen.registry.unknown_count() == 0
    assert sum(one.verdict == "unknown" for one in seen.verdicts) >= 10
    assert [event.event for event in seen.events] == ["outage", "recovered"]


def test_a_zmq_socket_gives_the_verdicts_of_the_file(watching, from_file):
    stored = air(*MIXED)[0]
    with zmq.Context() as context, context.socket(zmq.PUSH) as sink:
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        with watching(f"zmq+pull://127.0.0.1:{port}", format=None, duration=seconds_of(stored)) as seen:
            for piece in np.array_split(CU8.decode(stored), 37):
                sink.send(piece.tobytes())
            seen.thread.join()
    assert outcome(seen.verdicts) == from_file


def test_a_replay_prints_identifys_keys_and_stops_after_its_duration(cli, site, tmp_path):
    path = scene.write(tmp_path / "air.cu8", *MIXED)
    whole = cli("identify", site, path, *OPTIONS, "--json", "--no-remember").records
    duration = whole[3]["time"] - 0.005
    live = cli("watch", site, path, *OPTIONS, "--json", "--no-discover", "--duration", duration).records
    assert [record | {"timestamp": None, "score": 0} for record in live] == [
        record | {"score": 0} for record in whole[:3]
    ]
    assert all(record["timestamp"] > 1e9 for record in live)
    table = cli("watch", site, path, *OPTIONS, "--no-discover", "--duration", duration)
    assert table.stdout.split()[:3] == ["heard", "snr_db", "verdict"]
    assert "3 bursts" in table.stderr


def test_a_file_on_standard_input_is_whole_and_its_stranger_is_discovered(site, tmp_path):
    traffic = ((*ENROLLED, STRANGER), 30)
    assert seconds_of(air(*traffic)[0]) > 7  # more than the backlog holds
    with scene.write(tmp_path / "air.cu8", *traffic).open("rb") as file:
        command = [sys.executable, "-m", "emitprint", "watch", site, "-", *OPTIONS, "--json"]
        result = subprocess.run(command, stdin=file, capture_output=True, text=True, check=True)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record["index"] for record in records if "event" not in record] == list(range(120))
    events = [record["event"] for record in records if "event" in record]
    assert set(events) == {"stranger", "new_device"}
    assert len(events) <= 4
    with Registry(site) as registry:
        assert [one.device for one in registry.devices() if not one.confirmed] == ["new-1"]


def cut_off(folder):
    """The air up to 2 ms after its last burst, which only a flush can then bring out."""
    last = load(scene.write(folder / "air.cu8", *MIXED), **TUNING).frames()[-1:]
    return air(*MIXED)[0][: 2 * int(last.start[0] + last.span[0] + 0.002 * RATE)]


def test_the_burst_before_an_outage_does_not_wait_for_the_recovery(watching, tmp_path):
    with RtlTcpServer([cut_off(tmp_path)]) as server, watching(server.url, patience=QUICK) as seen:
        until(lambda: len(seen.verdicts) == 12)
    outage = [event for event in seen.events if event.event == "outage"][-1]
    assert seen.verdicts[-1].timestamp < outage.timestamp


def test_timestamps_follow_a_clock_that_is_set_back(watching, one_connection, monkeypatch):
    gate, clock = threading.Event(), time.time
    script = gated(air(ENROLLED, 1)[0], gate, [air(ENROLLED, 1, 2)[0]])
    with RtlTcpServer(script) as server, watching(server.url, patience=QUICK) as seen:
        until(lambda: len(seen.verdicts) == 3)
        monkeypatch.setattr(time, "time", lambda: clock() - 3600)
        gate.set()
        until(lambda: len(seen.verdicts) == 6)
    assert seen.verdicts[-1].timestamp < seen.verdicts[0].timestamp - 3000


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these to one process")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_loses_nothing(site, tmp_path, number):
    command = [sys.executable, "-m", "emitprint", "watch", site, "-", *OPTIONS, "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.buffer.write(cut_off(tmp_path))
        process.stdin.flush()
        before = list(itertools.islice((line for line in process.stdout if '"verdict"' in line), 11))
        process.send_signal(number)
        after = list(process.stdout)
    assert process.returncode == 0
    assert sum('"verdict"' in line for line in before + after) == 12
    with Registry(site) as registry:
        assert len(registry.sightings()) == 12
        assert registry.unknown_count() == sum('"verdict":"unknown"' in line for line in before + after)


def test_a_stall_and_a_restart_are_reported_and_outlasted(watching, one_connection):
    parts, gate = [air(ENROLLED, 1, take) for take in (1, 2, 3)], threading.Event()
    script = gated(parts[0][0], gate, [parts[1][0], Restart(0.1), parts[2][0]])
    duration = sum(seconds_of(stored) for stored, _ in parts)
    with RtlTcpServer(script) as server, watching(server.url, patience=QUICK, duration=duration) as seen:
        until(lambda: seen.verdicts and seen.watch.status().state == "outage")
        gate.set()
        seen.thread.join()
    assert [one.nearest for one in seen.verdicts] == [sender for _, senders in parts for sender in senders]
    assert [event.event for event in seen.events][-4:] == ["outage", "recovered"] * 2


def test_a_flapping_source_does_not_flood_the_operator(watching):
    with (
        RtlTcpServer([bytes(2000), Drop()] * 20) as server,
        watching(server.url, patience=NEVER_STALLED) as seen,
    ):
        until(server.finished.is_set)
    assert [event.event for event in seen.events] == ["outage", "recovered"] * 5


def test_a_watch_that_cannot_keep_up_drops_blocks_counts_them_and_goes_on(watching):
    released = threading.Event()
    script = (air(ENROLLED, 2, take)[0] for take in itertools.cycle((1, 2)))
    with (
        RtlTcpServer(script, sample_rate=RATE) as server,
        watching(server.url, on_verdicts=[lambda _: released.wait(60)], backlog=0.1) as seen,
    ):
        until(lambda: seen.watch.status().dropped_blocks >= 3)
        assert seen.watch.status().backlog_seconds <= 0.14
        released.set()
        until(lambda: len(seen.verdicts) >= 8)
    counts = [event.count for event in seen.events if event.event == "dropped"]
    assert sum(counts) == seen.watch.status().dropped_blocks


def gated(first, gate, rest):
    """A script that goes on to `rest` once `gate` is set."""
    yield first
    while not gate.is_set():
        yield Stall(0.01)
    yield from rest


def test_an_enrolment_by_another_process_is_picked_up(watching, one_connection, site):
    gate, stranger = threading.Event(), [air((STRANGER,), 4, take)[0] for take in (1, 2)]
    script = gated(stranger[0], gate, itertools.repeat(stranger[1]))
    with RtlTcpServer(script, sample_rate=RATE) as server, watching(server.url) as seen:
        until(lambda: len(seen.verdicts) >= 3)
        assert {one.verdict for one in seen.verdicts} == {"unknown"}
        take = scene.write(site.parent / "newcomer.cu8", (STRANGER,), 20, 0)
        words = ["enroll", site, take, *OPTIONS, "--device", f"tx{STRANGER:02}"]
        subprocess.run([sys.executable, "-m", "emitprint", *words], capture_output=True, check=True)
        gate.set()
        until(lambda: seen.verdicts[-1].device == f"tx{STRANGER:02}")


def test_verdicts_do_not_wait_for_a_locked_registry(watching, site):
    gate = threading.Event()
    with (
        RtlTcpServer(gated(b"", gate, [air(ENROLLED, 4)[0]])) as server,
        watching(server.url) as seen,
        closing(sqlite3.connect(site, isolation_level=None)) as other,
    ):
        other.execute("BEGIN EXCLUSIVE")
        gate.set()
        until(lambda: len(seen.verdicts) >= 11)
    with Registry(site) as registry:
        assert len(registry.sightings()) == len(seen.verdicts)


def test_a_full_disk_is_reported_once_and_outlasted(watching, monkeypatch):
    attempts, is_full, remember = [], True, Registry.remember

    def fail(self, batches):
        if not is_full:
            return remember(self, batches)
        attempts.append(batches)
        raise InputError("site.db", "database or disk is full")

    monkeypatch.setattr(Registry, "remember", fail)
    monkeypatch.setattr(keeper, "RETRY_SECONDS", 0)
    with RtlTcpServer([air(ENROLLED, 4)[0]]) as server, watching(server.url) as seen:
        until(lambda: len(attempts) >= 2 and len(seen.verdicts) == 12)
        assert seen.watch.status().storage_fault == "database or disk is full"
        is_full = False
        until(lambda: any(event.event == "storage_recovered" for event in seen.events))
        assert len(seen.registry.sightings()) == 12
    told = [event.event for event in seen.events if event.event.startswith("storage")]
    assert told == ["storage_failed", "storage_recovered"]


def test_a_stranger_is_discovered_while_watching_and_stays_unconfirmed(watching, one_connection, monkeypatch):
    monkeypatch.setattr(discovery, "SHORTEST_PAUSE", 0.3)
    gate = threading.Event()
    script = gated(air((STRANGER,), 28)[0], gate, itertools.repeat(air((STRANGER,), 4, 2)[0]))
    with RtlTcpServer(script) as server, watching(server.url, discover=True, backlog=0.2) as seen:
        until(lambda: any(event.event == "new_device" for event in seen.events))
        gate.set()
        until(lambda: seen.verdicts[-1].verdict == "unconfirmed")
        seen.monitor.hurry()
    assert "known" not in {one.verdict for one in seen.verdicts}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--duration", "0"], "positive"),
        (["--duration", "nan"], "positive"),
        (["--webhook", "ftp://127.0.0.1/events"], "https://"),
        (["--mqtt", "mqtt://127.0.0.1:port"], "mqtt://"),
        (["--mqtt", "mqtt://127.0.0.1/a/#"], "topic"),
        (["--signal", "wifi"], "holds burst devices"),
    ],
)
def test_wrong_usage_is_explained(cli, site, arguments, cause):
    assert cause in cli("watch", site, "-", *OPTIONS, *arguments, status=2).stderr


def test_a_missing_registry_is_not_created(cli, tmp_path):
    assert "no such registry" in cli("watch", tmp_path / "none.db", "-", *OPTIONS, status=1).stderr
    assert not list(tmp_path.iterdir())
