"""The Mode S, BLE and LoRa front ends: what they find in a real recording, and their speed."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from emitprint import Identifier
from emitprint.io.frames import Frames
from emitprint.io.opening import open_file
from emitprint.io.sources import Overrides
from emitprint.signals.cutting import cut
from emitprint.simulate import Site

# Signal, sample rate, then packets from each of ten devices and the least gap in seconds.
TRAFFIC = [
    ("adsb", 2e6, 50, 1.3e-3),
    ("adsb", 2e6, 200, 0.2e-3),
    ("adsb", 2.4e6, 50, 1.3e-3),
    ("ble", 4e6, 20, 3.1e-3),
    ("ble", 4e6, 100, 0.3e-3),
    ("lora", 1e6, 1, 0.3),
    ("lora", 1e6, 6, 8e-3),
    ("lora:sf=7,bandwidth=125k", 1e6, 1, 0.3),
    ("lora:sf=7,bandwidth=125k", 1e6, 6, 8e-3),
]


def real_replies(folder):
    frames = Frames.join(list(cut(open_file(next(folder.glob("*.cu8")), Overrides())[0], "adsb")))
    with (folder / "replies.csv").open() as table:
        listed = np.array([int(row["sample_offset"]) for row in csv.DictReader(table)])
    found = (np.abs(listed[:, None] - frames.start).min(axis=1) <= 2).sum()
    addresses = {str(address): int((frames.claimed == address).sum()) for address in set(frames.claimed)}
    print(f"Mode S: {found} of {len(listed)} listed replies among {len(frames)} bursts; claims {addresses}\n")


def speed(signal, rate, packets, gap):
    """Packets a second, and seconds of signal for each CPU second: cutting alone, then identifying too."""
    site = Site(signal, sample_rate=rate)
    enrolment = Frames.join(list(cut(site.recording(10, 8), signal)))
    senders = site.recording(10, 8).annotations
    nearest = np.abs(enrolment.start[:, None] - [note.start for note in senders]).argmin(axis=1)
    identifier = Identifier().fit(enrolment, [senders[row].label for row in nearest])
    recording = site.recording(10, packets, take=1, gap=gap)
    blocks, seconds = list(recording.blocks()), recording.samples / rate
    costs = []
    for _ in range(5):
        began = time.process_time()
        batches = list(cut(recording, signal, blocks=blocks))
        cut_at = time.process_time()
        for frames in batches:
            identifier.identify(frames)
        costs.append((cut_at - began, time.process_time() - began))
    return sum(map(len, batches)) / seconds, *(seconds / np.min(costs, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of test recordings")
    if data := parser.parse_args().data:
        real_replies(data / "adsb")
    print("| signal | MS/s | packets a second | cut | cut and identified |\n|---|---|---|---|---|")
    for signal, rate, packets, gap in TRAFFIC:
        density, alone, together = speed(signal, rate, packets, gap)
        print(f"| {signal} | {rate / 1e6:g} | {density:.0f} | {alone:.0f}x | {together:.0f}x |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):  # idle threads would count as CPU time
        main()
