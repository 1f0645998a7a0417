"""Detection and identification against SNR for each signal, from simulated raw IQ through the command line.

Ten devices are enrolled from one recording. Another holds fresh packets of those and of five strangers.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from emitprint.cli import build
from emitprint.metrics import STRANGER, open_set_metrics
from emitprint.simulate.protocols import PROTOCOLS, find_protocol

ENROLLED, STRANGERS = 10, 5
READ_ADDRESSES = ("wifi", "adsb", "ble")
MEASURES = ("found", "false", "address", "closed", "auroc", "frr", "urr")


def run(*arguments):
    """The records that a command prints, or None if it fails."""
    result = CliRunner().invoke(build(), [*map(str, arguments), "--json"], catch_exceptions=False)
    if result.exit_code == 2:
        raise SystemExit(result.stderr)
    return None if result.exit_code else [json.loads(line) for line in result.stdout.splitlines()]


def trial(signal, snr, seed, folder, *, later_day=False, enrolment=30, packets=10, rate=None):
    """One site's measures. A packet that is missed or unusable counts as wrong in `closed`."""
    registry, first, second = (folder / name for name in ("site.db", "first.sigmf-meta", "second.sigmf-meta"))
    site = ["--signal", signal, "--snr", snr, "--seed", seed, *(["--rate", rate] if rate else [])]
    front_end = find_protocol(signal).front_end
    enrolled = run("simulate", first, *site, "--devices", ENROLLED, "--packets", enrolment)
    later = ["--take", 1, "--first-day", int(later_day), "--packets", packets]
    senders = run("simulate", second, *site, "--devices", ENROLLED + STRANGERS, *later)
    if run("enroll", registry, first, "--signal", front_end, "--device-from", "annotation"):
        bursts = run("identify", registry, second, "--no-remember")
    else:
        bursts = run("detect", second, "--signal", front_end)

    notes = json.loads(second.read_text())["annotations"]
    starts = np.array([burst["start"] for burst in bursts])
    heard = []
    for note in notes:
        errors = np.abs(starts - note["core:sample_start"])
        found = len(errors) and errors.min() < note["core:sample_count"] / 10
        heard.append(bursts[errors.argmin()] if found else {})
    labels = {device["device"]: label for label, device in enumerate(enrolled)}
    addresses = {device["device"]: device["claimed"] for device in senders}
    truth = [note["core:label"] for note in notes]
    metrics = open_set_metrics(
        np.array([labels.get(device, STRANGER) for device in truth]),
        np.array([labels.get(burst.get("nearest"), -1) for burst in heard]),
        np.array([burst.get("score") for burst in heard], float),
        np.array([burst.get("verdict") == "known" for burst in heard]),
    )
    found = sum(map(bool, heard))
    return {
        "found": found / len(notes),
        "false": (len(bursts) - found) / len(notes),
        "address": np.mean(
            [burst.get("claimed") == addresses[own] for burst, own in zip(heard, truth, strict=True)]
        ),
    } | {name: getattr(metrics, name) for name in MEASURES[3:]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", nargs="+", default=list(PROTOCOLS))
    parser.add_argument("--snr", nargs="+", type=float, default=[0, 5, 10, 20, 30], help="in dB")
    parser.add_argument("--seeds", type=int, default=3, help="how many sites to average over")
    parser.add_argument("--rate", help="of the receiver, in place of each signal's usual one")
    parser.add_argument("--later-day", action="store_true", help="test on another day than the enrolment's")
    asked = parser.parse_args()
    print(f"| signal | SNR (dB) | {' | '.join(MEASURES)} | worst closed |\n|{'---|' * (len(MEASURES) + 3)}")
    for signal in asked.signals:
        for snr in asked.snr:
            trials = []
            for seed in range(asked.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    trials.append(
                        trial(signal, snr, seed, Path(folder), later_day=asked.later_day, rate=asked.rate)
                    )
            cells = [np.mean([one[name] for one in trials]) for name in MEASURES]
            cells.append(min(one["closed"] for one in trials))
            texts = [f"{cell:.3f}" for cell in cells]
            if find_protocol(signal).front_end not in READ_ADDRESSES:
                texts[MEASURES.index("address")] = ""
            print(f"| {signal} | {snr:g} | {' | '.join(texts)} |", flush=True)


if __name__ == "__main__":
    main()
