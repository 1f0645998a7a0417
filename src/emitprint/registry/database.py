"""The SQLite file: recognising it, creating it, and transactions on it."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from emitprint.errors import InputError
from emitprint.registry import upgrading

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"EMPT")
_LOCK_PATIENCE_S = 120
# SQLite reports a quota, or a limit on the size of files, as a failed write.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


class Database:
    """One connection, shared among threads. The file appears with the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def open(self) -> None:
        """Refuse a file that is not ours, and upgrade an older one if it can be written."""
        if 0 < self._stored_format() < FORMAT_VERSION:
            with suppress(InputError), self.writing():
                pass

    def exists(self) -> bool:
        """Whether anything has been stored. Raises InputError for a file that is not ours."""
        return self._stored_format() > 0

    def value(self, query: str) -> object:
        """One value, or None after any fault, at a fraction of the cost of a `reading`."""
        with self._lock:
            if self._connection:
                with suppress(sqlite3.Error):
                    return self._connection.execute(query).fetchall()[0][0]
        return None

    @contextmanager
    def reading(self, piles: bool = False) -> Iterator[sqlite3.Connection]:
        """With `piles`, an older file that could not be upgraded has them in a temporary table."""
        with self._transaction("BEGIN") as connection:
            if piles and self._format(connection) < FORMAT_VERSION:
                connection.execute(_statements()[-1].replace("CREATE TABLE", "CREATE TEMP TABLE"))
                upgrading.fill_piles(connection)
            yield connection
            connection.rollback()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if (stored := self._format(connection)) < FORMAT_VERSION:
                _bring_up_to_date(connection, stored)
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

    def _stored_format(self) -> int:
        if not self.path.exists():
            return 0
        with self.reading() as connection:
            return self._format(connection)

    def _format(self, connection: sqlite3.Connection) -> int:
        """0 for an empty file."""
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID:
            if application or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise InputError(self.path, "this is another program's database, not an emitprint registry")
            return 0
        if version > FORMAT_VERSION:
            cause = f"this registry has format {version} and this emitprint reads up to {FORMAT_VERSION}"
            raise InputError(self.path, f"{cause}; upgrade emitprint")
        return version

    def _cause(self, error: sqlite3.Error) -> str:
        code = getattr(error, "sqlite_errorcode", None)
        if self.path.is_dir():
            return "this is a folder, not an emitprint registry (the registry comes first, then the input)"
        if code == sqlite3.SQLITE_NOTADB:
            return "this is not an emitprint registry"
        if not self.path.parent.is_dir():
            return "its folder does not exist"
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_READONLY_DIRECTORY):
            return "it or its folder is read-only; to identify without storing, give --no-remember"
        if code in _NO_ROOM:
            return f"cannot be written, so the latest change is not stored: is the disk full? ({error})"
        return f"the registry cannot be used: {error}"


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path.absolute(), _LOCK_PATIENCE_S, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA cache_size = -32768")
    connection.execute("PRAGMA page_size = 16384")  # of a new file; samples are written twice as fast
    connection.execute("PRAGMA secure_delete = ON")  # builds of SQLite differ in this
    return connection


def _statements() -> list[str]:
    """The schema, whose last statement creates the piles."""
    return Path(__file__).with_name("schema.sql").read_text("utf-8").strip().split(";\n")


def _bring_up_to_date(connection: sqlite3.Connection, stored_format: int) -> None:
    # executescript would commit, and the schema must stand or fall with the first change.
    for statement in _statements()[-1:] if stored_format else _statements():
        connection.execute(statement)
    if stored_format:
        upgrading.fill_piles(connection)
        upgrading.drop_rows(connection)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
