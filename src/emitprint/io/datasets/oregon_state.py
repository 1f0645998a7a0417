"""Oregon State's LoRa recordings, whose labels are in their paths."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.choices import Choices, first_stated
from emitprint.io.datasets.oracle import unwrap
from emitprint.io.datatypes import CF32
from emitprint.io.raw import open_raw
from emitprint.io.sigmf_metadata import META, read_document
from emitprint.io.stored import StoredRecording

SAMPLE_RATE = 1e6
FREQUENCY = 915e6

_NAME = re.compile(
    r"(?:(?:iq|fft)_(\d+)|dev(\d+)_rx\d+_(?:iq|fft)|device(\d+)_(?:iq|fft))\.(?:dat|sigmf-meta)"
)
_LAYOUT = re.compile(r"/diff_\w+_setup/|/day\d+/device\d+/$")


@dataclass(frozen=True)
class Place:
    """What a file's path says about it."""

    device: str
    receiver: str | None
    day: str | None
    is_spectrum: bool  # the set holds an FFT of each recording too


def place_of(path: Path) -> Place | None:
    """None for a file that is not laid out as this data set's are."""
    name = _NAME.fullmatch(path.name.lower())
    if name is None:
        return None
    folder = Path(os.path.normpath(path.absolute())).parent.as_posix().lower() + "/"
    if not _LAYOUT.search(folder):
        return None
    # IQ_3.dat is a device's third transmission inside a device's folder, and the third device elsewhere.
    device = re.search(r"/device(\d+)/$", folder) or name
    receiver = re.search(r"/(?:rx|recv)(\d+)/$", folder)
    day = re.search(r"/day(\d+)/device\d+/$", folder)
    return Place(
        device=f"Device{int(next(filter(None, device.groups())))}",
        receiver=f"RX{receiver[1]}" if receiver else None,
        day=f"Day{day[1]}" if day else None,
        is_spectrum="fft" in name[0],
    )


def open_oregon_state(path: Path, place: Place, choices: Choices) -> StoredRecording:
    if place.is_spectrum:
        raise InputError(path, "holds a spectrum (FFT), not IQ samples")
    rate = frequency = None
    # The layout is enough, and the metadata's form is not confirmed.
    with suppress(InputError, FileNotFoundError):
        metadata = unwrap(read_document(path.with_suffix(META), str(path)), str(path))
        rate, frequency = metadata.globals.sample_rate, metadata.captures[0].frequency
    choices = replace(
        choices,
        sample_rate=first_stated(choices.sample_rate, rate, SAMPLE_RATE),
        frequency=first_stated(choices.frequency, frequency, FREQUENCY),
        datatype=choices.datatype or CF32,
    )
    recording = open_raw(path.with_suffix(".dat") if path.suffix == META else path, choices)
    return replace(recording, device=place.device, receiver=place.receiver, day=place.day, signal="lora")
