"""The piled logs hold what a dict of the latest bursts would."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from radios import bursts, many

from emitprint import Frames, InputError
from emitprint.registry import unknowns
from emitprint.registry.database import Database
from emitprint.registry.piles import Pile, Shelf, among

DIGESTS = st.lists(st.integers(-40, 40).map(lambda number: number << 17), max_size=30)
LIMIT = 128 * 400


@given(DIGESTS, DIGESTS)
def test_among_is_isin(digests, others):
    digests, others = np.array(digests, np.int64), np.array(others, np.int64)
    assert among(digests, others).tolist() == np.isin(digests, others).tolist()


def pile_of(numbers):
    lengths = numbers % 5 + 1
    names = np.array([f"é{number % 3}" if number % 4 else None for number in numbers], object)
    return Pile(numbers, {"length": lengths, "name": names}, numbers.repeat(lengths).astype(np.complex64))


@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 2, 7, 900, 3000]), st.integers(0, 9)), min_size=1, max_size=25)
)
def test_a_shelf_keeps_the_newest_bursts_whole_and_in_order(steps):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            "CREATE TABLE piles (id INTEGER PRIMARY KEY, shelf, size, digests, columns, samples)"
        )
        shelf, count, discarded = Shelf(connection, "test", LIMIT), 0, set()
        for added, back in steps:
            gone = np.arange(max(count - 2 * back, 0), max(count - back, 0))
            shelf.discard(shelf.find(gone))
            discarded.update(gone.tolist())
            numbers = np.arange(count, count := count + added)
            shelf.add(numbers, 8 * (numbers % 5 + 1), pile_of)
        held = Pile.join([pile for _, pile in shelf.newest_first()][::-1])
        assert shelf.count() == len(held)
    offered = np.array([number for number in range(count) if number not in discarded])
    expected = pile_of(offered[-len(held) :])
    assert held.digests.tolist() == expected.digests.tolist()
    assert held.samples.tolist() == expected.samples.tolist()
    assert held.columns["name"].tolist() == expected.columns["name"].tolist()
    assert held.size <= LIMIT
    assert len(held) == len(offered) or held.size > 0.8 * LIMIT


def kept(registry):
    with closing(Database(registry.path)) as database, database.reading() as connection:
        return unknowns.read(connection, registry.roster).frames


def test_unknown_bursts_come_back_exactly_however_they_arrived(registry):
    rows = [row[: 64 - number % 3] for number, row in enumerate(bursts(6, 40).iq)]
    heard = Frames.of_rows(rows, 1e6, day="monday", snr_db=np.arange(40.0), claimed=["a", "b"] * 20)
    for batch in (*heard[:20].batches(1), Frames.join([heard, heard])):
        assert not registry.identify(batch).accepted.any()
    stored = kept(registry)
    for name in ("iq", "length", "day", "snr_db", "claimed"):
        assert np.array_equal(getattr(stored, name), getattr(heard, name))
    assert [sighting.id for sighting in registry.sightings()] == list(range(40, 0, -1))


def test_a_burst_identified_again_keeps_its_place_and_gets_the_new_verdict(registry):
    heard = many([6, 0], 30, take=1)
    registry.identify(heard)
    before = registry.sightings()
    registry.enroll(bursts(6, 20))
    verdicts = registry.identify(heard[::-1])
    after = registry.sightings()
    assert [(one.id, one.seen) for one in after] == [(one.id, one.seen) for one in before]
    assert [(one.device, one.score) for one in after] == [(one.device, one.score) for one in verdicts]
    assert registry.unknown_count() == np.sum(~verdicts.accepted) < 10


def test_damaged_piles_are_named_as_damage(registry):
    registry.identify(bursts(6))
    with closing(sqlite3.connect(registry.path)) as connection, connection:
        connection.execute("UPDATE piles SET digests = zeroblob(16)")
    with pytest.raises(InputError, match="damaged"):
        registry.sightings()
