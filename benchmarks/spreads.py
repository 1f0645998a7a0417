"""How much simulated sensors differ, beside real ones, in each feature that both have."""

import argparse
from pathlib import Path

import numpy as np

import emitprint
from emitprint.encoders.physical.table import feature_table
from emitprint.simulate import Site

# Each simulated sensor is keyed about as fast as the real one beside it.
PAIRS = {"tesla": "fsk", "oregon": "ook:code=ppm,chip_rate=2048"}


def spreads(frames):
    """For each feature, the standard deviation of the devices' medians, and the usual one within a device."""
    found = {}
    for title, values in feature_table(frames).items():
        each = [values[(frames.device == device) & np.isfinite(values)] for device in set(frames.device)]
        if min(map(len, each)) > 2:
            within = [1.4826 * np.median(np.abs(own - np.median(own))) for own in each]
            found[title] = np.std([np.median(own) for own in each], ddof=1), np.median(within)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real recordings")
    data = parser.parse_args().data
    print("| sensors | feature | between, real | between, simulated | within, real | within, simulated |")
    print("|---" * 6 + "|")
    for name, signal in PAIRS.items():
        real = spreads(emitprint.load(data / name / "enroll", data / name / "test").frames())
        simulated = spreads(Site(signal).frames(30, 10))
        for title in (title for title in real if title in simulated):
            cells = [
                float(f"{cell:.2g}")
                for pair in zip(real[title], simulated[title], strict=True)
                for cell in pair
            ]
            print(f"| {signal[:3]} | {title} | {' | '.join(f'{cell:g}' for cell in cells)} |")


if __name__ == "__main__":
    main()
