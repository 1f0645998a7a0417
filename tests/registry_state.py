"""All that an interrupted change could leave half done."""

import sqlite3
from contextlib import closing

from radios import many

from emitprint import Registry


def state(path):
    with Registry(path) as registry:
        nearest = list(registry.identify(many(range(7), 2, take=1), remember=False).nearest)
        census = {one.device: one.bursts for one in registry.devices()}
        counts = registry.unknown_count(), len(registry.sightings(10_000)), len(registry.history())
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return census, counts, nearest
