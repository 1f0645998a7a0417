"""The SQLite file: recognising it, creating it, and transactions on it."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import msgspec

from emitprint.errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"EMPT")
_LOCK_PATIENCE_S = 120


class Database:
    """One connection, shared among threads. The file appears with the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def exists(self) -> bool:
        """Whether anything has been stored. Raises InputError for a file that is not ours."""
        if not self.path.exists():
            return False
        with self.reading() as connection:
            return self._is_initialised(connection)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if not self._is_initialised(connection):
                _create(connection)
            yield connection

    def compact(self) -> None:
        """Rewrite the file, so that nothing deleted lingers in it."""
        with self._connected() as connection:
            connection.execute("VACUUM")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._connected() as connection, connection:
            connection.execute(begin)
            yield connection

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = _connect(self.path)
                yield self._connection
            except sqlite3.Error as error:
                raise InputError(self.path, self._cause(error)) from error
            except msgspec.DecodeError as error:
                raise InputError(self.path, f"the registry is damaged: {error}") from error

    def _is_initialised(self, connection: sqlite3.Connection) -> bool:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID:
            if application or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise InputError(self.path, "this is another program's database, not an emitprint registry")
            return False
        if version > FORMAT_VERSION:
            cause = f"this registry has format {version} and this emitprint reads up to {FORMAT_VERSION}"
            raise InputError(self.path, f"{cause}; upgrade emitprint")
        return True

    def _cause(self, error: sqlite3.Error) -> str:
        code = getattr(error, "sqlite_errorcode", None)
        if self.path.is_dir():
            return "this is a folder, not an emitprint registry (the registry comes first, then the input)"
        if code == sqlite3.SQLITE_NOTADB:
            return "this is not an emitprint registry"
        if not self.path.parent.is_dir():
            return "its folder does not exist"
        return f"the registry cannot be used: {error}"


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path.absolute(), _LOCK_PATIENCE_S, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA cache_size = -32768")
    return connection


def _create(connection: sqlite3.Connection) -> None:
    # executescript would commit, and the schema must stand or fall with the first change.
    for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
