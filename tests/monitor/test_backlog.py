import threading
import time
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emitprint.io.sources import Block
from emitprint.monitor import backlog as module
from emitprint.monitor.backlog import Backlog

SIZE = 100
FAST_RADIO = 1e12  # its blocks are always overdue


def blocks(count):
    return [Block(np.zeros(SIZE, np.complex64), number * SIZE) for number in range(count)]


def drained_slowly(backlog, count):
    threading.Thread(target=backlog.fill, args=(blocks(count),)).start()
    return [(block.start // SIZE, time.sleep(0.001))[0] for block in backlog]


def test_a_patient_source_waits():
    backlog = Backlog(FAST_RADIO, patient=True, seconds=2 * SIZE / FAST_RADIO)
    assert drained_slowly(backlog, 50) == list(range(50))


def test_a_source_ahead_of_the_clock_waits():
    assert drained_slowly(Backlog(1, patient=False, seconds=2 * SIZE), 50) == list(range(50))


def test_a_fast_source_is_bounded_in_samples_too(monkeypatch):
    monkeypatch.setattr(module, "MOST_BACKLOG_SAMPLES", 3 * SIZE)
    backlog = Backlog(FAST_RADIO, patient=False)
    backlog.fill(blocks(10))
    assert (len(list(backlog)), backlog.dropped_blocks, backlog.dropped_samples) == (3, 7, 7 * SIZE)


@given(st.lists(st.integers(0, 3), max_size=60))
def test_every_block_is_passed_or_counted_and_every_gap_starts_a_segment(takes):
    backlog = Backlog(FAST_RADIO, patient=False, seconds=4 * SIZE / FAST_RADIO)
    waiting, passed = iter(backlog), []

    def source():
        for block, take in zip(blocks(len(takes)), takes, strict=True):
            yield block
            assert backlog.held <= 5 * SIZE
            passed.extend(next(waiting) for _ in range(min(take // 2, backlog.held // SIZE)))

    backlog.fill(source())
    passed += waiting
    assert len(passed) + backlog.dropped_blocks == len(takes)
    for block, following in pairwise(passed):
        assert (following.start == block.start + SIZE) == (following.segment == block.segment)
