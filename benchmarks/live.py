"""The figures of docs/monitor.md and docs/server.md, from the real commands on simulated traffic.

python benchmarks/live.py soak [--minutes 10]
python benchmarks/live.py clients [--clients 32] [--requests 3000]
"""

from __future__ import annotations

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil

from emitprint import Frames, Registry, load
from emitprint.io.datatypes import CU8
from emitprint.simulate import Site

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rtl_tcp_server import RtlTcpServer

COMMAND = [sys.executable, "-m", "emitprint"]
RATE = 2_400_000
TRANSFER_BYTES = 1 << 18  # what rtl_tcp gathers from the dongle before it sends
ENROLLED, STRANGERS = 8, 2
BURSTS_A_REQUEST = 4
ENROLMENTS = 10


def soak(folder: Path, minutes: float) -> dict[str, Any]:
    """`watch`, with discovery, on a paced rtl_tcp server that repeats some traffic under fresh noise."""
    site = Site("fsk", seed=1, snr_db=15, sample_rate=RATE, spread=5)
    with Registry(folder / "site.db") as registry:
        registry.enroll(load(site.recording(ENROLLED, 20).write(folder / "first"), device_from="annotation"))
    recording = site.recording(ENROLLED + STRANGERS, 20, take=1, gap=0.06)
    loop = np.concatenate(
        [np.frombuffer(CU8.encode(block.samples), np.uint8) for block in recording.blocks()]
    )
    passes = round(60 * minutes * RATE / recording.samples + 0.5)
    began: list[float] = []

    def script() -> Iterator[bytes]:
        generator = np.random.default_rng(0)
        dither = generator.integers(0, 2, 2 * TRANSFER_BYTES, np.uint8)
        began.append(time.monotonic() - TRANSFER_BYTES / 2 / RATE)  # when the first sample was on the air
        for _ in range(passes):
            for first in range(0, len(loop), TRANSFER_BYTES):
                piece = loop[first : first + TRANSFER_BYTES]
                yield (piece ^ dither[generator.integers(TRANSFER_BYTES) :][: len(piece)]).tobytes()

    seconds = passes * recording.samples / RATE
    latencies, memory, events, dropped = [], [], Counter(), 0
    with RtlTcpServer(script(), (TRANSFER_BYTES,), RATE) as server:
        options = ["--rate", RATE, "--freq", recording.frequency, "--duration", seconds, "--json"]
        command = [*COMMAND, "watch", folder / "site.db", server.url, *map(str, options)]
        with psutil.Popen(command, stdout=subprocess.PIPE) as watch:
            for line in watch.stdout:
                now, record = time.monotonic() - began[0], json.loads(line)
                if "event" in record:
                    events[record["event"]] += 1
                    dropped += record["count"] if record["event"] == "dropped" else 0
                else:
                    latencies.append(now - (record["start"] + record["length"]) / RATE)
                    memory.append((now, watch.memory_info().rss / 1e6))
                    cpu = sum(watch.cpu_times()[:2])
    when, megabytes = np.transpose(memory)
    return {
        "seconds of signal": round(seconds),
        "bursts sent": passes * len(recording.annotations),
        "verdicts": len(latencies),
        "blocks dropped": dropped,
        "events": dict(events),
        "latency in ms": _spread(latencies),
        "verdicts later than 250 ms": int(np.sum(np.array(latencies) > 0.25)),
        "MB at the end of each tenth": np.interp(np.arange(1, 11) * seconds / 10, when, megabytes)
        .round()
        .tolist(),
        "share of one core": round(cpu / seconds, 2),
        "registry in MB": round((folder / "site.db").stat().st_size / 1e6),
    }


def clients(folder: Path, count: int, requests: int) -> dict[str, Any]:
    """`serve` identifying new Wi-Fi frames for `count` clients, while one more keeps enrolling devices."""
    site = Site("wifi", seed=1, snr_db=25)
    with Registry(folder / "site.db") as registry:
        registry.enroll(site.frames(ENROLLED, 40))
    newcomers = [site.frames([ENROLLED + number], 40) for number in range(ENROLMENTS)]
    traffic = site.frames(
        ENROLLED + STRANGERS, -(-requests * BURSTS_A_REQUEST // (ENROLLED + STRANGERS)), take=1
    )
    traffic = traffic[np.random.default_rng(0).permutation(len(traffic))[: requests * BURSTS_A_REQUEST]]
    traffic = Frames.of(traffic.iq, traffic.sample_rate, signal=traffic.signal)
    right, library_rate = _right_answers(
        shutil.copy(folder / "site.db", folder / "copy.db"), traffic, newcomers
    )
    bodies = [_form(batch) for batch in traffic.batches(BURSTS_A_REQUEST)]
    latencies: list[float] = []

    def post(connection: HTTPConnection, path: str, body: bytes) -> Any:
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "multipart/form-data; boundary=emitprint",
        }
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        answer = response.read()
        return json.loads(answer) if response.status == 200 else None

    def identify(first: int) -> Counter[str]:
        connection, outcomes = HTTPConnection(link.netloc), Counter()
        for number in range(first, requests, count):
            sent = time.perf_counter()
            answer = post(connection, "/api/identify", bodies[number])
            latencies.append(time.perf_counter() - sent)
            given = answer and tuple((one["verdict"], one["nearest"]) for one in answer["verdicts"])
            outcomes["errors" if answer is None else "right" if given in right[number] else "wrong"] += 1
        return outcomes

    def enrol() -> Counter[str]:
        outcomes: Counter[str] = Counter()
        for frames in newcomers:
            answer = post(
                HTTPConnection(link.netloc), f"/api/enroll?device={frames.device[0]}", _form(frames)
            )
            outcomes["errors"] += answer is None
            outcomes["enrolments meanwhile"] += len(latencies) < requests
        return outcomes

    # Discovery would add devices at moments that the right answers cannot foresee.
    command = [*COMMAND, "serve", folder / "site.db", "--port", "0", "--no-discover"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            link = urlsplit(server.stdout.readline().decode().strip())
            token = link.fragment.removeprefix("token=")
            post(HTTPConnection(link.netloc), "/api/identify?remember=false", bodies[0])
            with ThreadPoolExecutor(count + 1) as threads:
                began, enrolling = time.perf_counter(), threads.submit(enrol)
                tally = sum(threads.map(identify, range(count)), Counter())
                seconds = time.perf_counter() - began
            tally += enrolling.result()
        finally:
            server.terminate()
    return {
        **{outcome: tally[outcome] for outcome in ("right", "wrong", "errors", "enrolments meanwhile")},
        "requests a second": round(requests / seconds),
        "the same calls a second on the library, alone": round(library_rate),
        "latency in ms": _spread(latencies),
    }


def _right_answers(path: Path, traffic: Frames, newcomers: list[Frames]) -> tuple[list[set[Any]], float]:
    """For each request, what the library answers at each stage of the enrolling. Also the library's pace."""
    stages = []
    with Registry(path) as registry:
        for frames in (None, *newcomers):
            if frames:
                registry.enroll(
                    Frames.of(frames.iq, frames.sample_rate, signal=frames.signal, device=frames.device)
                )
            verdicts = registry.identify(traffic, remember=False)
            pairs = list(zip(verdicts.verdict, verdicts.nearest, strict=True))
            stages.append(
                [tuple(pairs[at : at + BURSTS_A_REQUEST]) for at in range(0, len(pairs), BURSTS_A_REQUEST)]
            )
        began = time.perf_counter()
        timed = [
            registry.identify(batch) for batch in traffic[: 200 * BURSTS_A_REQUEST].batches(BURSTS_A_REQUEST)
        ]
        return list(map(set, zip(*stages, strict=True))), len(timed) / (time.perf_counter() - began)


def _form(frames: Frames) -> bytes:
    file = io.BytesIO()
    np.savez(file, iq=frames.iq, sample_rate=frames.sample_rate, signal=frames.signal)
    head = b'--emitprint\r\nContent-Disposition: form-data; name="files"; filename="frames.npz"\r\n\r\n'
    return head + file.getvalue() + b"\r\n--emitprint--\r\n"


def _spread(seconds: list[float]) -> dict[str, int]:
    return {
        name: round(1000 * np.percentile(seconds, at))
        for name, at in (("median", 50), ("p99", 99), ("most", 100))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["soak", "clients"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=3000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.trial == "soak":
            figures = soak(Path(folder), arguments.minutes)
        else:
            figures = clients(Path(folder), arguments.clients, arguments.requests)
    figures["load average over 1, 5 and 15 minutes"] = [round(load, 1) for load in psutil.getloadavg()]
    for name, value in figures.items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
