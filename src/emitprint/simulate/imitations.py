"""Small files in the layouts of the public data sets, for trying their readers and the protocols."""

from __future__ import annotations

import json
import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.atomic import replacing
from emitprint.io.datasets import oregon_state, shen, wisig
from emitprint.io.frames import Frames, is_set

ORACLE_RATE = 5e6
ORACLE_FREQUENCY = 2.45e9


def write_wisig(path: Path, equalised: Frames | None, raw: Frames | None = None, protocol: int = 3) -> Path:
    """A compact WiSig pickle of frames at 25 MS/s whose device, receiver and day are known."""
    variants = {flag: frames for flag, frames in enumerate((raw, equalised)) if frames is not None}
    everything = Frames.join(list(variants.values())) if variants else None
    if everything is None or everything.sample_rate != wisig.SAMPLE_RATE:
        raise UsageError("WiSig packets are sampled at 25 MS/s")
    labels = (everything.device, everything.receiver, everything.day)
    if not all(is_set(column).all() for column in labels):
        raise UsageError("every WiSig packet needs a device, a receiver and a day")
    transmitters, receivers, days = (sorted(set(map(str, column))) for column in labels)
    cells = [_wisig_cells(frames) for frames in variants.values()]
    tree = {
        "tx_list": transmitters,
        "rx_list": receivers,
        "capture_date_list": days,
        "equalized_list": list(variants),
        "max_sig": max((len(cell) for variant in cells for cell in variant.values()), default=0),
        "data": [
            [[[variant[tx, rx, day] for variant in cells] for day in days] for rx in receivers]
            for tx in transmitters
        ],
    }
    with replacing(path) as file:
        pickle.dump(tree, file, protocol)
    return path


def _wisig_cells(frames: Frames) -> dict[tuple[str, str, str], np.ndarray]:
    rows = defaultdict(list)
    for row, place in enumerate(zip(frames.device, frames.receiver, frames.day, strict=True)):
        rows[place].append(row)
    iq = frames.at_width(wisig.WIDTH)
    parts = np.stack([iq.real, iq.imag], axis=-1)
    cells = {place: parts[index].astype(np.float64) for place, index in rows.items()}
    return defaultdict(lambda: np.zeros((0, wisig.WIDTH, 2)), cells)


def write_shen(path: Path, frames: Frames, first_label: int = 1, cfo: np.ndarray | None = None) -> Path:
    """One of Shen's HDF5 files, of frames at 1 MS/s.

    Devices named by numbers keep them. Others are numbered from `first_label`, in the order of their names.
    """
    import h5py

    if frames.sample_rate != shen.SAMPLE_RATE or not is_set(frames.device).all():
        raise UsageError("Shen's packets are sampled at 1 MS/s, and each has a device")
    names, positions = np.unique(frames.device.astype(str), return_inverse=True)
    numbers = names.astype(int) if all(map(str.isdecimal, names)) else first_label + np.arange(len(names))
    order = np.argsort(numbers[positions], kind="stable")
    iq = frames.at_width(shen.WIDTH)[order]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["data"] = np.concatenate([iq.real, iq.imag], axis=1, dtype=np.float64)
        file["label"] = numbers[positions][None, order].astype(np.float64)
        if cfo is not None:
            file["CFO"] = cfo[None, order]
    return path


def write_oracle(root: Path, samples: np.ndarray, serial: str, feet: int = 2, run: int = 1) -> Path:
    """One ORACLE recording at 5 MS/s below `root`, wrong datatype and all. Returns its metadata's path."""
    data = (
        root / "KRI-16Devices-RawData" / f"{feet}ft" / f"WiFi_air_X310_{serial}_{feet}ft_run{run}.sigmf-data"
    )
    return _write_wrapped(data, samples.astype("<c16"), ORACLE_RATE, ORACLE_FREQUENCY)


def write_oregon_state(
    root: Path,
    samples: np.ndarray,
    device: int,
    day: int = 1,
    transmission: int = 1,
    receiver: int | None = None,
) -> Path:
    """One Oregon State recording at 1 MS/s below `root`, with its FFT beside it. Returns its path.

    It goes in the indoor setup of several days, or with `receiver` in the setup of two receivers.
    """
    if receiver is None:
        place = f"Diff_Days_Indoor_Setup/Day{day}/Device{device}/IQ_{transmission}.dat"
    else:
        place = f"Diff_Receivers_Setup/Indoor/RX{receiver}/Device{device}_IQ.dat"
    data = root / "LoRa-Dataset" / place
    for path, values in (
        (data, samples),
        (data.with_name(data.name.replace("IQ", "FFT")), np.fft.fft(samples)),
    ):
        _write_wrapped(path, values.astype("<c8"), oregon_state.SAMPLE_RATE, oregon_state.FREQUENCY)
    return data


def _write_wrapped(data: Path, values: np.ndarray, rate: float, frequency: float) -> Path:
    metadata: dict[str, Any] = {
        "global": {"core:datatype": "cf32", "core:sample_rate": rate, "core:version": "0.02"},
        "captures": [{"core:sample_start": 0, "frequency": frequency}],
        "annotations": [{"core:sample_start": 0, "core:sample_count": len(values)}],
    }
    data.parent.mkdir(parents=True, exist_ok=True)
    values.tofile(data)
    metadata_path = data.with_suffix(".sigmf-meta")
    metadata_path.write_text(json.dumps({"data_file": "/stale/path.bin", "_metadata": metadata}), "utf-8")
    return metadata_path
