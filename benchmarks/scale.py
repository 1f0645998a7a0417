"""Time and memory at the usual size and at ten times it. The radios are simulated."""

import json
import subprocess
from functools import partial

import numpy as np
from timing import EMITPRINT, best, duration, emitprint, main, row, seconds_and_megabytes
from workloads import join_tesla

from emitprint import Registry
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site


def long_recording(data, scratch):
    emitprint("enroll", scratch / "site.db", data / "tesla" / "enroll")
    for gigabytes in (2, 20):
        file = join_tesla(data, scratch / "joined_433.92M_250k.cu8", gigabytes * 10**9)
        seconds, megabytes = seconds_and_megabytes("identify", scratch / "site.db", file, "--json")
        row("`identify`, tyre sensors joined", f"{gigabytes} GB", duration(seconds), f"{megabytes:.0f} MB")


def many_devices(data, scratch):
    """Wi-Fi at 20 dB, 100 frames a device. Strangers are as many as the known bursts scored."""
    site = Site("wifi", seed=5)
    for count in (20, 100, 1000, 10_000):
        known = np.linspace(0, count - 1, min(count, 1000)).astype(int)
        test = site.frames([*known, *(known + 10_001)], 10_000 // len(known), take=1)
        with Registry(scratch / f"{count}.db") as registry:
            enrolling = best(partial(registry.enroll, site.frames(count, 100)), 1)
            each = best(partial(registry.identify, test, remember=False)) / len(test)
            metrics = registry.evaluate(test).metrics
            adding = best(partial(registry.enroll, site.frames([10_000], 100)), 1)
        accuracy = f"closed {metrics.closed:.3f}, auroc {metrics.auroc:.3f}"
        row("Identify a frame", f"{count:,} devices", duration(each), accuracy)
        row("Enrol them all; then one more", "", f"{duration(enrolling)}; {duration(adding)}", "")
        (scratch / f"{count}.db").unlink()


def discovery(data, scratch):
    """Wi-Fi at 20 dB: 20 devices enrolled, and 20 strangers, of whose bursts two thirds are rejected."""
    site = Site("wifi", seed=5)
    for count in (10_000, 100_000):
        path = scratch / f"{count}.db"
        write_frames(scratch / "strangers.npz", site.frames(range(20, 40), count // 13))
        with Registry(path) as registry:
            registry.enroll(site.frames(20, 100))
            emitprint("identify", path, scratch / "strangers.npz")
            kept = registry.unknown_count()
        seconds, megabytes = seconds_and_megabytes("discover", path)
        listed = subprocess.run(
            [EMITPRINT, "devices", path, "--json"], capture_output=True, check=True
        ).stdout
        found = sum(not json.loads(line)["confirmed"] for line in listed.splitlines())
        row("`discover`", f"{kept:,} bursts", duration(seconds), f"{megabytes:.0f} MB; {found} of 20 devices")


if __name__ == "__main__":
    main(__doc__, [many_devices, discovery, long_recording], "Work", "Size", "Time", "Memory, accuracy")
