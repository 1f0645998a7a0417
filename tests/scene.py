"""A simulated site of FSK sensors as an RTL-SDR hears it, for the tests of `watch` and `serve`."""

import time
from functools import cache

import numpy as np

from emitprint import Registry, load
from emitprint.io.datatypes import CU8
from emitprint.simulate import Site

RATE = 250_000
TUNING = {"rate": RATE, "freq": 433.92e6, "format": "cu8"}
OPTIONS = [word for name, value in TUNING.items() for word in (f"--{name}", str(value))]
ENROLLED, STRANGER = (0, 1, 3), 6  # their carriers lie about 10 kHz or more apart

_SITE = Site("fsk", seed=1, snr_db=25, sample_rate=RATE, spread=8)


@cache
def air(devices, packets, take=1):
    """cu8 bytes, and the true sender of each packet in them."""
    recording = _SITE.recording(devices, packets, take=take, gap=0.04)
    samples = np.concatenate([block.samples for block in recording.blocks()])
    return bytes(CU8.encode(samples)), [annotation.label for annotation in recording.annotations]


def write(path, *arguments):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(air(*arguments)[0])
    return path


def enrol(path, devices=ENROLLED):
    for device in devices:
        write(path.parent / "enrolment" / f"tx{device:02}" / "take.cu8", (device,), 20, 0)
    with Registry(path) as registry:
        registry.enroll(load(path.parent / "enrolment", **TUNING))
    return path


def until(condition, patience=60):
    deadline = time.monotonic() + patience
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return outcome
