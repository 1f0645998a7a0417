"""Timing calls, commands and requests, for speed.py and scale.py."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

EMITPRINT = Path(sys.executable).with_name("emitprint")
TOKEN = "a-token-for-the-benchmark-alone"


def best(work, repeats=3, before=lambda: None):
    """The least wall time of `work`, with `before` run untimed ahead of each repeat."""
    times = []
    for _ in range(repeats):
        before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def emitprint(*arguments):
    run(EMITPRINT, *arguments)


def seconds_and_megabytes(*arguments):
    """A command's wall time and peak memory. A fresh parent keeps this process's own memory out of it."""
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    began = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", watcher, EMITPRINT, *map(str, arguments)])
    return time.perf_counter() - began, int(kilobytes) / 1000


@contextmanager
def serving(registry):
    """Yields `post(route, file, **query)` for a server of `registry` on loopback."""
    command = [EMITPRINT, "serve", registry, "--port", "0", "--max-upload", "2000"]
    environment = os.environ | {"EMITPRINT_TOKEN": TOKEN}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as server:
        url, headers = server.stdout.readline().decode().strip(), {"Authorization": f"Bearer {TOKEN}"}
        try:
            with httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as client:

                def post(route, file, **query):
                    with Path(file).open("rb") as content:
                        client.post(
                            f"/api/{route}", files={"files": content}, params=query
                        ).raise_for_status()

                yield post
        finally:
            server.terminate()


def duration(seconds):
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main(description, sections, *headings):
    """Run the sections named on the command line. Each takes the data folder and a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of test recordings")
    parser.add_argument("--only", nargs="+", choices=[section.__name__ for section in sections])
    given = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    row(*headings)
    row(*["---"] * len(headings))
    for section in sections:
        if not given.only or section.__name__ in given.only:
            with tempfile.TemporaryDirectory() as scratch:
                section(given.data, Path(scratch))
