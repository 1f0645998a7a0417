"""A simulated recording, made block by block as it is read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from emitprint.io.sigmf_writer import write_recording
from emitprint.io.sources import BLOCK_SAMPLES, Annotation, Block, Recording
from emitprint.progress import track
from emitprint.simulate.link import MARGIN, Link, rows_of
from emitprint.simulate.traffic import Traffic, names

CHUNK = 1 << 16  # noise is seeded chunk by chunk, so samples do not depend on how they are read
TAIL = 0.05  # of the least gap: time for the amplifier to stop


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulatedRecording(Recording):
    """Packets in random order. Each annotation spans one packet's symbols and names its true device."""

    samples: int
    signal: str
    claimed: tuple[str, ...]  # the address in each annotation's packet
    link: Link
    traffic: Traffic
    starts: np.ndarray  # to a fraction of a sample

    @classmethod
    def of(cls, link: Link, traffic: Traffic, gap: float | None) -> SimulatedRecording:
        protocol, rng = link.protocol, traffic.generator("schedule")
        traffic = traffic[np.lexsort((rng.random(len(traffic)), traffic.number))]
        messages = traffic.messages()
        spans = protocol.durations(messages) * link.sample_rate
        link.batch_rows(math.ceil(spans.max()))  # refuses packets that are too long before any is made
        gaps = (gap or protocol.gap) * link.sample_rate * rng.uniform(1, 2, len(traffic) + 1)
        gaps[0] *= 2  # a detector needs some noise to measure first
        starts = np.cumsum(gaps + np.append(0, spans))
        edges = protocol.frequency - protocol.band / 2, protocol.frequency + protocol.band / 2
        truth = zip(starts[:-1].tolist(), spans.tolist(), names("tx", traffic.device), strict=True)
        return cls(
            source="simulation",
            format="simulation",
            sample_rate=link.sample_rate,
            frequency=protocol.frequency - link.offset,
            samples=math.ceil(starts[-1]),
            receiver=names("rx", traffic.receiver)[0],
            day=names("day", traffic.day)[0],
            annotations=tuple(Annotation(round(at), round(span), name, *edges) for at, span, name in truth),
            signal=protocol.front_end,
            claimed=tuple(protocol.claimed(messages)),
            link=link,
            traffic=traffic,
            starts=starts[:-1],
        )

    def write(self, path: str | Path) -> Path:
        """Save as a SigMF pair in the smallest type that holds the converter's bits. Returns the metadata."""
        bits = self.link.bits
        datatype = "cf32_le" if not 0 < bits <= 16 else "ci8" if bits <= 8 else "ci16_le"
        description = f"Simulated {self.signal} packets; each label names the true transmitter"
        with track("Simulating", self.samples) as advance:

            def samples() -> Iterator[np.ndarray]:
                for block in self.blocks():
                    yield block.samples
                    advance(len(block.samples))

            return write_recording(
                Path(path),
                samples(),
                self.sample_rate,
                self.frequency,
                datatype,
                self.annotations,
                description,
            )

    def blocks(self, size: int = BLOCK_SAMPLES, start: int = 0, stop: int | None = None) -> Iterator[Block]:
        link, traffic = self.link, self.traffic
        stop = self.samples if stop is None else min(stop, self.samples)
        lead = MARGIN + math.ceil(link.protocol.lead * self.sample_rate)
        tail = MARGIN + math.ceil(TAIL * link.protocol.gap * self.sample_rate)
        width = lead + max(annotation.length for annotation in self.annotations) + tail
        origins = self.starts.astype(np.int64) - lead
        sender, path = link.conditions(traffic)
        receiver = rows_of(path, slice(1))
        together = link.batch_rows(width)
        noise_seed = int(traffic.generator("noise").integers(2**63))

        @lru_cache(2)
        def batch(number: int) -> np.ndarray:
            rows = slice(number * together, (number + 1) * together)
            delays = self.starts[rows] - origins[rows]
            return link.arriving(traffic[rows], rows_of(sender, rows), rows_of(path, rows), delays, width)

        @lru_cache(1)
        def chunk(first: int) -> np.ndarray:
            air = np.zeros((1, CHUNK), np.complex64)
            for row in range(*np.searchsorted(origins, [first - width + 1, first + CHUNK])):
                at = origins[row] - first
                packet = batch(row // together)[row % together]
                air[0, max(at, 0) : at + width] += packet[max(-at, 0) : CHUNK - at]
            return link.received(air, receiver, np.random.default_rng([noise_seed, first]))[0]

        for begin in range(start, stop, size):
            end = min(begin + size, stop)
            firsts = range(begin - begin % CHUNK, end, CHUNK)
            pieces = [chunk(first)[max(begin - first, 0) : end - first] for first in firsts]
            yield Block(np.concatenate(pieces), begin, frequency=self.frequency)
