"""The ICAO address of a Mode S reply, where parity confirms it."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Sequence

import anycrc

PARITY = anycrc.CRC(width=24, poly=0xFFF409, init=0, refin=False, refout=False, xorout=0)
ALL_CALL = 11
SQUITTERS = (17, 18)
MILITARY = 19
ADDRESS_IN_PARITY = (0, 4, 5, 16, 20, 21, *range(24, 32))
FORMATS = (ALL_CALL, *SQUITTERS, MILITARY, *ADDRESS_IN_PARITY)
INTERROGATOR_CODES = 80
MOST_AIRCRAFT = 4096
MEMORY_SECONDS = 60.0


class Aircraft:
    """The addresses that a whole 24-bit parity check has confirmed lately."""

    def __init__(self) -> None:
        self._heard: OrderedDict[int, float] = OrderedDict()

    def address(self, message: bytes, doubtful: Sequence[int], time: float) -> int | None:
        """Who sent `message`, if that is sure. `doubtful` numbers the bits most likely to be misread."""
        address, confirmed = _reading(message)
        if confirmed and address is not None:
            self._heard[address] = time
            self._heard.move_to_end(address)
            if len(self._heard) > MOST_AIRCRAFT:
                self._heard.popitem(last=False)
            return address
        value, size = int.from_bytes(message), len(message)
        repairs = [_reading((value ^ 1 << 8 * size - 1 - bit).to_bytes(size)) for bit in doubtful]
        rivals = {other for other, _ in repairs if self._is_recent(other, time)}
        if self._is_recent(address, time):
            # A fleet's addresses lie close together, so one wrong bit can turn a reply into a neighbour's.
            return address if rivals <= {address} else None
        return next((other for other, sure in repairs if sure and other in rivals), None)

    def _is_recent(self, address: int | None, time: float) -> bool:
        # Rounded, so that a tie falls the same way wherever in a file the stream began.
        return address is not None and round(time - self._heard.get(address, -math.inf), 6) <= MEMORY_SECONDS


def _reading(message: bytes) -> tuple[int | None, bool]:
    """The address that `message` gives if it is intact, and whether its parity alone proves that."""
    downlink_format = message[0] >> 3
    remainder = PARITY.calc(message[:-3]) ^ int.from_bytes(message[-3:])
    if downlink_format in ADDRESS_IN_PARITY:
        return remainder, False
    allowed = INTERROGATOR_CODES if downlink_format == ALL_CALL else int(downlink_format in SQUITTERS)
    # A ground station's rebroadcast (DF18, control field above 1) names an aircraft, not the sender.
    relayed = downlink_format == 18 and message[0] & 7 > 1
    if remainder >= allowed or relayed:
        return None, False
    return int.from_bytes(message[1:4]), remainder == 0
