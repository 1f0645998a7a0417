"""A registry or model of every released format opens whole, and is no less accurate."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from formats.write_samples import accuracy, contents

from emitprint import InputError, Registry, load
from emitprint.encoders import model
from emitprint.registry import database, upgrading
from emitprint.registry.database import FORMAT_VERSION

HERE = Path(__file__).parent
FORMATS = range(1, max(FORMAT_VERSION, model.FORMAT) + 1)


def expected(version):
    return json.loads((HERE / str(version) / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["beacons", "sensors"])
@pytest.mark.parametrize("version", FORMATS)
def test_a_registry_opens_whole(version, name, tmp_path):
    then, probe = expected(version)[name], load(HERE / str(version) / f"{name}.npz")
    with Registry(shutil.copy(HERE / str(version) / f"{name}.db", tmp_path)) as registry:
        assert contents(registry) == then["contents"]
        stored = accuracy(registry.evaluate(probe).metrics)
        registry.refit()
        for now in (stored, accuracy(registry.evaluate(probe).metrics)):
            assert all(now[measure] >= then["accuracy"][measure] for measure in now)
        while len(registry.history()) > 1:
            registry.undo()
        assert registry.roster.names == ["tx00", "tx01", "tx02"]


def rows_of_format_1(path):
    with closing(sqlite3.connect(path)) as connection:
        columns = 'id, seen, verdict, score, alert, claimed, receiver, source, "index", snr_db'
        return connection.execute(f"SELECT {columns} FROM sightings ORDER BY id DESC").fetchall()


def rows_now(registry):
    return [row[:3] + row[5:] for row in map(astuple, registry.sightings(1000))]


def test_many_at_once_upgrade_format_1_once(tmp_path):
    path = shutil.copy(HERE / "1" / "beacons.db", tmp_path)
    sightings = rows_of_format_1(path)

    def opened(_):
        with Registry(path) as registry:
            return rows_now(registry), registry.unknown_count()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(opened, range(4))) == [(sightings, 2)] * 4
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
    with Registry(path) as registry:
        registry.undo()
        registry.undo()
        assert registry.unknown_count() == 8
        assert [new.bursts for new in registry.discover()] == [6]


def test_an_upgrade_that_fails_half_way_changes_nothing_and_is_made_later(tmp_path, monkeypatch):
    def fail(connection):
        raise sqlite3.OperationalError("disk I/O error")

    path = Path(shutil.copy(HERE / "1" / "beacons.db", tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(upgrading, "drop_rows", fail)
        registry = Registry(path)
        assert contents(registry) == expected(1)["beacons"]["contents"]
    assert path.read_bytes() == (HERE / "1" / "beacons.db").read_bytes()
    with registry:
        verdicts = registry.identify(load(HERE / "1" / "beacons.npz"))
    with Registry(path) as reopened:
        assert reopened.unknown_count() == 2 + np.sum(verdicts.verdict == "unknown")


def test_a_read_only_file_of_format_1_is_read_whole(tmp_path, monkeypatch):
    """Opened read-only by name, since permissions do not bind the superuser."""
    path, connect = Path(shutil.copy(HERE / "1" / "beacons.db", tmp_path)), sqlite3.connect
    monkeypatch.setattr(
        database.sqlite3,
        "connect",
        lambda _, *rest, **options: connect(f"{path.as_uri()}?mode=ro", *rest, uri=True, **options),
    )
    with Registry(path) as registry:
        assert contents(registry) == expected(1)["beacons"]["contents"]
        assert rows_now(registry) == rows_of_format_1(path)
        assert registry.identify(load(HERE / "1" / "beacons.npz"), remember=False).accepted.any()
        with pytest.raises(InputError, match="read-only"):
            registry.rename("tx00", "porch")


@pytest.mark.parametrize("version", FORMATS)
def test_a_model_gives_the_same_embeddings(version):
    folder = HERE / str(version)
    embeddings = model.Model.read(folder / "beacons.model").embed(load(folder / "beacons.npz").frames()[:2])
    np.testing.assert_allclose(embeddings, expected(version)["model"], atol=1e-3)
