"""Finds Mode S replies and cuts their preambles."""

from __future__ import annotations

from typing import Any

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.adsb.addresses import FORMATS, Aircraft
from emitprint.signals.adsb.carrier import FRAME_LEAD, steadied
from emitprint.signals.adsb.pulses import (
    CHIP_RATE,
    LONG_CHIPS,
    PREAMBLE_CHIPS,
    Replies,
    find_preambles,
    read_replies,
)
from emitprint.signals.excerpts import Excerpter
from emitprint.signals.front_end import CUT_SHORT, Burst, Tuning, WindowedFrontEnd
from emitprint.signals.packets import dc_and_noise, require_rate, snr_db
from emitprint.units import format_hertz

CARRIER = 1090e6
FRAME_SECONDS = FRAME_LEAD + PREAMBLE_CHIPS / CHIP_RATE
HIGHEST_WORKING_RATE = 20e6
SEARCH_RATE = 4e6  # the search needs a whole number of samples to a chip
LEAST_ROOM = 0.5e6  # from the carrier to the edge of the recorded band
LEAST_FIT = 0.45
LEAST_FIT_UNCONFIRMED = 0.75  # for a reply that parity does not vouch for
DOUBTFUL_BITS = 3


class AdsbFrontEnd(WindowedFrontEnd):
    def __init__(self, stream: Tuning, working: Tuning, options: Any) -> None:
        super().__init__(stream, working, options)
        rate = stream.sample_rate
        require_rate("Mode S", rate, CHIP_RATE)
        self._centre = 0.0 if stream.frequency is None else CARRIER - stream.frequency
        if abs(self._centre) + LEAST_ROOM > rate / 2:
            raise UsageError(
                f"Mode S is sent on 1090 MHz, but {format_hertz(rate, 'S/s')} tuned to "
                f"{format_hertz(CARRIER - self._centre)} does not cover it"
            )
        self._search_rate = rate if rate in (CHIP_RATE, SEARCH_RATE) else SEARCH_RATE
        self._narrow = Excerpter(rate, SEARCH_RATE, 960, 1.5e6, 2e6) if rate != self._search_rate else None
        self._replies = Excerpter(self._search_rate, SEARCH_RATE, 2 * LONG_CHIPS, 1.5e6, 2e6)
        width = round(FRAME_SECONDS * working.sample_rate)
        self._frames = Excerpter(rate, working.sample_rate, width, np.inf, np.inf)
        self._aircraft = Aircraft()
        self._windows = 0
        self.hop = min(round(0.05 * rate), 1 << 18)
        self.lead = round(130e-6 * rate)  # a whole reply, whose pulses must not be taken for another's
        self.reach = round(140e-6 * rate)
        self.separation = round(5e-6 * rate)

    @classmethod
    def working_tuning(cls, stream: Tuning, options: Any) -> Tuning:
        return Tuning(min(stream.sample_rate, HIGHEST_WORKING_RATE), CARRIER)

    def find(self, window: np.ndarray, first: int, last: int) -> list[Burst]:
        rate, time = self.stream.sample_rate, self._windows * self.hop / self.stream.sample_rate
        self._windows += 1
        offset, noise = dc_and_noise(window)
        window = window - offset
        band = self._narrow.whole(window, self._centre) if self._narrow else window
        step, chip = rate / self._search_rate, round(self._search_rate / CHIP_RATE)
        starts = find_preambles(
            np.abs(band), chip, noise / max(step, 1), int((last + self.separation) / step)
        )
        if not len(starts):
            return []
        # Two samples in the middle of each chip. An envelope taken at 2 MS/s cannot be interpolated.
        wholes = self._replies(band, starts + chip / 4, 0.0 if self._narrow else self._centre)
        envelopes = np.abs(wholes)
        replies = read_replies((envelopes[:, ::2] + envelopes[:, 1::2]) / 2)
        starts = (starts + replies.lateness * chip) * step
        spans = np.rint((PREAMBLE_CHIPS + 2 * replies.bits) * chip * step).astype(int)
        claims = self._claims(replies, starts, spans, time)
        rows = [row for row in claims if first <= max(round(starts[row]), 0) < last]
        frames = self._frames(window, starts[rows] - FRAME_LEAD * rate, self._centre)
        frames = steadied(frames, self.working.sample_rate, wholes[rows], SEARCH_RATE)
        snr = snr_db(replies.level**2, noise)
        return [
            Burst(
                start := max(round(starts[row]), 0),
                min(int(spans[row]), len(window) - start),
                frame,
                CARRIER,
                float(snr[row]),
                claims[row],
                CUT_SHORT if claims[row] is None and start + spans[row] > len(window) else None,
            )
            for row, frame in zip(rows, frames, strict=True)
        ]

    def _claims(
        self, replies: Replies, starts: np.ndarray, spans: np.ndarray, time: float
    ) -> dict[int, str | None]:
        """The rows of `replies` that are real, in order, each with its address if that is confirmed."""
        messages = np.packbits(replies.belief > 0, axis=1)
        # The format's five bits are never repaired: they decide how the rest is read.
        doubt = np.where(np.arange(5, messages.shape[1] * 8) < replies.bits[:, None], 0, np.inf)
        doubtful = (
            5 + np.argpartition(doubt + np.abs(replies.belief[:, 5:]), DOUBTFUL_BITS)[:, :DOUBTFUL_BITS]
        )
        claims: dict[int, str | None] = {}
        busy_until, latest = -np.inf, None
        for row in np.flatnonzero(np.isin(messages[:, 0] >> 3, FORMATS) & (replies.fit > LEAST_FIT)).tolist():
            message = messages[row, : replies.bits[row] // 8].tobytes()
            address = self._aircraft.address(message, doubtful[row].tolist(), time)
            if latest is not None and starts[row] < starts[latest] + self.separation:
                if address is None or claims[latest] is not None:
                    continue
                del claims[latest]
            elif address is None and (replies.fit[row] < LEAST_FIT_UNCONFIRMED or starts[row] < busy_until):
                continue
            claims[row] = None if address is None else f"{address:06X}"
            busy_until, latest = starts[row] + spans[row] - self.separation, row
        return claims
