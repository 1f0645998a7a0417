"""The header that a GNU Radio ZMQ sink puts before its samples when it passes tags."""

from __future__ import annotations

import struct

from emitprint.io.live.link import LinkDownError

MOST_VALUES = 1 << 18

_HEADER = struct.Struct("=HBQQ")  # magic, version, offset of the first item, number of tags
_MAGIC = struct.pack("=HB", 0x5FF0, 1)
_TAG_OFFSET_BYTES = 8

# Bodies of the serialised PMT types.
_FIXED_BYTES = {0: 0, 1: 0, 6: 0, 3: 4, 4: 8, 5: 16, 11: 8, 13: 8}
_SYMBOL, _UNIFORM_VECTOR = 2, 10
_PAIRS, _SEQUENCES = (7, 9), (8, 12)
_ITEM_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)  # u8 s8 u16 s16 u32 s32 u64 s64 f32 f64 c32 c64


def has_header(message: bytes) -> bool:
    return message.startswith(_MAGIC)


def split_header(message: bytes) -> tuple[int, bytes]:
    """The stream offset of the message's first item, and its items' bytes."""
    if not has_header(message):
        raise LinkDownError("a message lacks its tag header")
    try:
        _, _, offset, tags = _HEADER.unpack_from(message)
        position = _skip_tags(message, _HEADER.size, tags)
        if position > len(message):
            raise IndexError(position)
    except (struct.error, IndexError) as error:
        raise LinkDownError("a message's tags are cut short or malformed") from error
    return offset, message[position:]


def _skip_tags(message: bytes, position: int, tags: int) -> int:
    """The header has no length field, so every value in every tag has to be walked."""
    values = 0  # still to skip in the current tag
    for _ in range(MOST_VALUES):
        if not values:
            if not tags:
                return position
            tags, values, position = tags - 1, 3, position + _TAG_OFFSET_BYTES  # key, value and source
        kind, position, values = message[position], position + 1, values - 1
        if kind in _FIXED_BYTES:
            position += _FIXED_BYTES[kind]
        elif kind == _SYMBOL:
            position += 2 + struct.unpack_from(">H", message, position)[0]
        elif kind in _PAIRS:
            values += 2
        elif kind in _SEQUENCES:
            values += struct.unpack_from(">I", message, position)[0]
            position += 4
        elif kind == _UNIFORM_VECTOR:
            subtype, count, padding = struct.unpack_from(">BIB", message, position)
            position += 6 + padding + count * _ITEM_BYTES[subtype]
        else:
            raise LinkDownError(f"a tag holds a value of unknown type {kind}")
    raise LinkDownError(f"a message's tags hold over {MOST_VALUES:,} values")
