"""Finds advertising packets on the channels in the recorded band, and cuts their openings."""

from __future__ import annotations

from typing import Any

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.ble import gfsk
from emitprint.signals.ble.link_layer import CHANNELS, LONGEST_PDU, Packet, read_packet
from emitprint.signals.dsp import power, shift
from emitprint.signals.excerpts import Excerpter, rows_at
from emitprint.signals.front_end import CUT_SHORT, Burst, Tuning, WindowedFrontEnd
from emitprint.signals.packets import dc_and_noise, offset_change, require_rate, run_length, snr_db
from emitprint.units import format_hertz

FRAME_LEAD, FRAME_SECONDS = 32e-6, 72e-6
TURN_ON_SECONDS = 16e-6
HIGHEST_WORKING_RATE = 4e6
LEAST_ROOM = 0.5e6  # from a channel's centre to the edge of the recorded band
OPENING_SYMBOLS = len(gfsk.SIGNS)
LONGEST_SYMBOLS = OPENING_SYMBOLS + 8 * LONGEST_PDU
MOST_WRONG_BITS = 3  # in the opening of a packet whose CRC fails


class BleFrontEnd(WindowedFrontEnd):
    def __init__(self, stream: Tuning, working: Tuning, options: Any) -> None:
        super().__init__(stream, working, options)
        rate = stream.sample_rate
        self._channels = _channels_heard(stream)
        self._narrow = Excerpter(rate, gfsk.RATE, 960, 0.5e6, 0.9e6)
        self._packets = Excerpter(gfsk.RATE, gfsk.RATE, 2 * LONGEST_SYMBOLS + 1, 0.8e6, 1e6)
        width = round(FRAME_SECONDS * working.sample_rate)
        self._frames = Excerpter(rate, working.sample_rate, width, 1e6, 1.5e6)
        self.hop = min(round(0.03 * rate), 1 << 18)
        self.lead = self.reach = round((LONGEST_SYMBOLS + 30) / gfsk.SYMBOL_RATE * rate)
        self.separation = round(3 / gfsk.SYMBOL_RATE * rate)

    @classmethod
    def working_tuning(cls, stream: Tuning, options: Any) -> Tuning:
        channel = _channels_heard(stream)[0]
        return Tuning(min(stream.sample_rate, HIGHEST_WORKING_RATE), CHANNELS.get(channel or 0))

    def find(self, window: np.ndarray, first: int, last: int) -> list[Burst]:
        offset, noise = dc_and_noise(window)
        window = window - offset
        found = [burst for channel in self._channels for burst in self._listen(window, channel, noise)]
        return sorted(
            (burst for burst in found if first <= burst.start < last), key=lambda burst: burst.start
        )

    def _listen(self, window: np.ndarray, channel: int | None, noise: float) -> list[Burst]:
        tuned, step = self.stream.frequency, self._narrow.step
        centre = CHANNELS[channel] - tuned if channel and tuned else 0.0
        narrow = self._narrow.whole(window, centre)
        openings = gfsk.find_openings(narrow)
        if not len(openings.start):
            return []
        readings = gfsk.demodulate(self._packets(narrow, openings.start), openings.offset)
        wrong_bits = (readings[0][:, :OPENING_SYMBOLS] != (gfsk.SIGNS > 0)).sum(axis=1)
        pdus = np.packbits(np.stack(readings, axis=1)[..., OPENING_SYMBOLS:], axis=2, bitorder="little")
        frames = self._frames(window, openings.start * step - FRAME_LEAD * self.stream.sample_rate, centre)
        snr = snr_db(openings.power - noise * 1.3e6 / self.stream.sample_rate, noise)
        bursts, busy_until = [], -np.inf
        for row, start in enumerate(openings.start.tolist()):
            packet = _first_packet(pdus[row], channel)
            if packet is None and (wrong_bits[row] > MOST_WRONG_BITS or start < busy_until):
                continue
            length = 2 * packet.symbols if packet else _audible_length(narrow, start, openings.power[row])
            busy_until = start + length
            frequency = CHANNELS.get(packet.channel if packet else channel or 0)
            change = offset_change(openings.offset[row], frequency, self.working.frequency)
            frame = shift(frames[row], float(change) / self.working.sample_rate)
            begun_unheard = start / gfsk.RATE < TURN_ON_SECONDS
            cut_short = begun_unheard or (packet is None and start + length >= len(narrow) - 8)
            bursts.append(
                Burst(
                    begin := max(round(start * step), 0),
                    min(round(length * step), len(window) - begin),
                    frame,
                    frequency,
                    float(snr[row]),
                    packet.sender if packet else None,
                    CUT_SHORT if cut_short else None,
                )
            )
        return bursts


def _channels_heard(stream: Tuning) -> list[int | None]:
    """The advertising channels in the band. None stands for an unknown one at the centre."""
    require_rate("BLE", stream.sample_rate, gfsk.RATE)
    if stream.frequency is None:
        return [None]
    reach = stream.sample_rate / 2 - LEAST_ROOM
    heard = [channel for channel, centre in CHANNELS.items() if abs(centre - stream.frequency) <= reach]
    if not heard:
        raise UsageError(
            f"BLE advertises on 2402, 2426 and 2480 MHz, but {format_hertz(stream.sample_rate, 'S/s')} "
            f"tuned to {format_hertz(stream.frequency)} covers none of them"
        )
    return [*heard]


def _first_packet(readings: np.ndarray, channel: int | None) -> Packet | None:
    packets = (read_packet(pdu, seed) for pdu in readings for seed in ([channel] if channel else CHANNELS))
    return next(filter(None, packets), None)


def _audible_length(narrow: np.ndarray, start: float, level: float) -> int:
    """Samples until the power falls, for a packet whose length field cannot be trusted."""
    following = rows_at(narrow, np.array([round(start) + gfsk.WIDTH]), 16 * LONGEST_PDU)[0]
    return gfsk.WIDTH + run_length(power(following) - level / 2)
