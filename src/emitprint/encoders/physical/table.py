"""The physical features of many frames."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.encoders.physical import keying
from emitprint.encoders.physical.bursts import BATCH_SAMPLES, Batch, batches_of
from emitprint.encoders.physical.features import CARRIER, COLUMN, FEATURES, KEYING_RATE, Modulation
from emitprint.encoders.physical.measuring import measure_bursts
from emitprint.encoders.physical.tones import tones
from emitprint.io.frames import Frames
from emitprint.threads import in_threads

ASSUMED_TUNING = 433.92e6  # where none is known, only to turn parts per million into hertz


@dataclass(frozen=True)
class Measurements:
    """One row a burst and one column for each of `FEATURES`, with NaN where it could not be measured."""

    modulation: np.ndarray
    values: np.ndarray
    errors: np.ndarray  # one standard deviation

    def __len__(self) -> int:
        return len(self.modulation)

    @property
    def keyed(self) -> np.ndarray:
        """Which bursts visibly carry symbols, as interference seldom does."""
        return np.isin(self.modulation, [Modulation.OOK, Modulation.FSK]) | np.isfinite(
            self.values[:, KEYING_RATE]
        )

    def __getitem__(self, rows: slice | np.ndarray) -> Measurements:
        return Measurements(self.modulation[rows], self.values[rows], self.errors[rows])


def usual_tuning(frames: Frames) -> float | None:
    known = np.sort(frames.frequency[np.isfinite(frames.frequency)])
    return float(known[len(known) // 2]) if len(known) else None


def measure(frames: Frames, tuning: float | None) -> Measurements:
    """Frames of unknown frequency count as at `tuning`; with None, all count as tuned alike."""
    modulation = np.zeros(len(frames), np.int64)
    table = np.full((len(frames), len(FEATURES), 2), np.nan)

    @np.errstate(all="ignore")
    def fill(batch: Batch) -> None:
        if (sounding := batch.sounding(frames)) is None:
            return
        sound, bursts = sounding
        for lot in measure_bursts(bursts, frames.sample_rate):
            rows, columns = sound[lot.rows], [COLUMN[name] for name in lot.found]
            modulation[rows] = lot.modulation
            table[rows[:, None], columns] = np.array(list(lot.found.values()))[..., 0].transpose(2, 0, 1)

    batches = list(batches_of(frames))
    # With few samples, the time goes to the interpreter, for which threads only queue.
    if frames.length.sum() > BATCH_SAMPLES:
        in_threads(fill, batches)
    else:
        for batch in batches:
            fill(batch)
    measured = np.isfinite(table).all(axis=2)
    modulation[~measured[:, CARRIER]] = Modulation.NONE
    table[~(measured & measured[:, [CARRIER]])] = np.nan
    values, errors = table[..., 0].copy(), np.abs(table[..., 1])
    values[:, CARRIER] += ASSUMED_TUNING if tuning is None else np.nan_to_num(frames.frequency, nan=tuning)
    return Measurements(modulation, values, errors)


@np.errstate(all="ignore")
def keying_edges(frames: Frames) -> list[np.ndarray]:
    """The samples at which each burst changes tone or, failing that, is keyed on or off."""
    edges = [np.empty(0)] * len(frames)
    for sound, bursts in filter(None, (batch.sounding(frames) for batch in batches_of(frames))):
        clean = keying.denoised(bursts)
        on = keying.pulses(clean)
        for rows, runs in [(sound, on), *((sound[rows], found.upper) for rows, found in tones(clean, on))]:
            for row, times in zip(rows, np.sort(np.hstack(runs)), strict=True):
                edges[row] = times[np.isfinite(times)]
    return edges


def feature_table(frames: Frames) -> dict[str, np.ndarray]:
    """Each feature that some frame has, by a title such as `carrier (Hz)`, with NaN for the frames without.

    The carrier is counted from the frames' usual tuning.
    """
    tuning = usual_tuning(frames)
    values = measure(frames, tuning).values
    values[:, CARRIER] -= ASSUMED_TUNING if tuning is None else tuning
    return {
        f"{feature.name} ({feature.unit})": column
        for feature, column in zip(FEATURES, values.T, strict=True)
        if np.isfinite(column).any()
    }
