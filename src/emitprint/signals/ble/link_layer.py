"""The bits of an advertising packet: whitening, CRC and the sender's address."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import anycrc
import numpy as np

CHANNELS = {37: 2402e6, 38: 2426e6, 39: 2480e6}
OPENING = bytes.fromhex("aad6be898e")  # the preamble and the access address, as sent
HEADER_BYTES, CRC_BYTES, ADDRESS_BYTES = 2, 3, 6
LONGEST_PAYLOAD = 64  # 37 in a legacy packet; an extended header alone may be longer
LONGEST_PDU = HEADER_BYTES + LONGEST_PAYLOAD + CRC_BYTES
EXTENDED = 7
CRC = anycrc.Model("CRC24-BLE")


@dataclass(frozen=True)
class Packet:
    channel: int
    symbols: int  # from the preamble to the CRC
    sender: str | None


@cache
def whitening(channel: int) -> np.ndarray:
    """The bytes that the PDU and CRC are XORed with: x^7 + x^4 + 1, seeded from the channel's number."""
    register, bits = 0x40 | channel, []
    for _ in range(8 * LONGEST_PDU):
        bits.append(register & 1)
        register = register >> 1 ^ 0x44 * (register & 1)
    return np.packbits(bits, bitorder="little")


def read_packet(received: np.ndarray, channel: int) -> Packet | None:
    """The packet in the LONGEST_PDU bytes that follow the access address, if its CRC holds."""
    pdu = (received ^ whitening(channel)).tobytes()
    end = HEADER_BYTES + pdu[1]
    if pdu[1] > LONGEST_PAYLOAD or CRC.calc(pdu[:end]) != int.from_bytes(pdu[end:][:CRC_BYTES], "little"):
        return None
    return Packet(channel, 8 * (len(OPENING) + end + CRC_BYTES), _sender(pdu[0] & 15, pdu[HEADER_BYTES:end]))


def _sender(kind: int, payload: bytes) -> str | None:
    # Every legacy packet names its sender first: in a scan or connect request that is not the advertiser.
    if kind == EXTENDED and len(payload) > 1 and payload[0] & 0x3F > ADDRESS_BYTES and payload[1] & 1:
        payload = payload[2:]
    elif kind >= EXTENDED:
        return None
    return payload[:ADDRESS_BYTES][::-1].hex(":") if len(payload) >= ADDRESS_BYTES else None
