"""The figures of docs/formats.md and docs/datasets.md: speed and memory of reading, at two sizes.

python benchmarks/reading.py [--megabytes 50 500]

Speed is in CPU time with the file in the page cache, beside the obvious NumPy or pickle way on the same file.
"""

from __future__ import annotations

import argparse
import os
import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from emitprint.io.datatypes import parse_datatype
from emitprint.io.opening import open_file
from emitprint.io.sources import BLOCK_SAMPLES, Overrides, Recording


def measure(work: Callable[[], object], before: Callable[[], object] = lambda: None) -> tuple[float, float]:
    """CPU seconds, then peak allocated megabytes from a second run, since tracing slows it."""
    before()
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    before()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def read(path: Path) -> None:
    (source,) = open_file(path, Overrides(sample_rate=1e6))
    for _ in source.blocks() if isinstance(source, Recording) else source.batches():
        pass


def read_plainly(path: Path, component: str, middle: int, scale: int) -> None:
    with path.open("rb") as file:
        while len(parts := np.fromfile(file, component, 2 * BLOCK_SAMPLES)):
            ((parts.astype(np.float32) - middle) / scale).view(np.complex64)


def recordings(folder: Path, megabytes: int) -> None:
    noise = (np.random.default_rng(0).normal(0, 0.2, 1 << 18)).view(np.complex128)
    for name, plain in {"cu8": ("u1", 128, 128), "cs16": ("<i2", 0, 32768), "cf32": ("<f4", 0, 1)}.items():
        path, datatype = folder / f"noise.{name}", parse_datatype(name)
        piece = datatype.encode(noise)
        path.write_bytes(piece * (megabytes * 10**6 // len(piece)))
        seconds, peak = measure(partial(read, path))
        plain_seconds, _ = measure(partial(read_plainly, path, *plain))
        speed = path.stat().st_size / datatype.size / seconds / 1e6
        print(f"{name} {megabytes} MB: {speed:.0f} MS/s, {plain_seconds / seconds:.1f}x NumPy, {peak:.0f} MB")
        path.unlink()


def wisig(folder: Path, megabytes: int) -> None:
    """Cells of 50 packets, as in ManyTx."""
    cell, path = np.random.default_rng(0).normal(size=(50, 256, 2)), folder / "wisig.pkl"
    names = [str(number) for number in range(megabytes * 10**6 // (2 * cell.nbytes))]
    tree = {"tx_list": names, "rx_list": ["r"], "capture_date_list": ["d"], "equalized_list": [0, 1]}
    with path.open("wb") as file:
        pickle.dump(tree | {"data": [[[[cell.copy(), cell.copy()]]] for _ in names]}, file, 3)

    def unpickle() -> object:
        with path.open("rb") as file:
            return pickle.load(file)

    for title, (seconds, peak) in {
        "pickle.load": measure(unpickle),
        "first open": measure(partial(open_file, path, Overrides()), before=path.touch),
        "later open": measure(partial(open_file, path, Overrides())),
        "all packets": measure(partial(read, path)),
    }.items():
        print(f"WiSig {megabytes} MB, {title}: {seconds:.3f} s, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    for megabytes in parser.parse_args().megabytes:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["EMITPRINT_CACHE"] = folder
            recordings(Path(folder), megabytes)
            wisig(Path(folder), megabytes)


if __name__ == "__main__":
    main()
