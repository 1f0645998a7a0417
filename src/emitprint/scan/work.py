"""What a worker does with a piece, and the file that keeps the outcome."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from emitprint.inputs import Inputs, Reading
from emitprint.io.atomic import replacing
from emitprint.io.frames import Frames
from emitprint.io.sources import Source
from emitprint.io.stored import StoredRecording
from emitprint.judging.judge import Judge
from emitprint.scan.pieces import PieceReader, Span
from emitprint.scan.table import SCHEMA, table_of
from emitprint.workers import Message, attempt

_NOTES = b"emitprint"


@dataclass(frozen=True)
class Piece:
    key: str  # changes with the registry, the options, the file and the span
    source: Source
    span: Span | None  # None for the whole of it


@dataclass(frozen=True)
class Notes:
    messages: tuple[Message, ...] = ()
    opening: tuple[str, ...] = ()
    closing: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return any(level >= logging.ERROR for level, _ in self.messages)


@dataclass(frozen=True)
class Done:
    table: pa.Table
    notes: Notes

    @classmethod
    def failure(cls, source: Source, cause: str) -> Done:
        text = cause if cause.startswith(source.source) else f"{source.source}: {cause}"
        return cls(SCHEMA.empty_table(), Notes(((logging.ERROR, text),)))

    @classmethod
    def read(cls, path: Path) -> Done | None:
        """None if the file is missing or damaged."""
        with suppress(OSError, pa.ArrowException, ValueError, LookupError, TypeError):
            table = pa.ipc.open_file(path.read_bytes()).read_all()
            notes = msgspec.msgpack.decode(table.schema.metadata[_NOTES], type=Notes)
            return cls(table, notes) if table.schema.equals(SCHEMA) else None
        return None

    def write(self, path: Path) -> None:
        table = self.table.replace_schema_metadata({_NOTES: msgspec.msgpack.encode(self.notes)})
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with replacing(path) as file, pa.ipc.new_file(file, table.schema, options=options) as writer:
            writer.write_table(table)


@dataclass(frozen=True)
class Identification:
    """The registry as it stood when the scan began, and the user's options. Workers never open its file."""

    judge: Judge
    reading: Reading
    receiver: str | None
    explain: bool

    def __call__(self, pieces: Sequence[Piece]) -> list[Done]:
        return [self._guarded(piece) for piece in pieces]

    def _guarded(self, piece: Piece) -> Done:
        outcome = attempt(self._identify, piece)
        if outcome.result is None:
            return Done.failure(piece.source, str(outcome.failure))
        table, opening, closing = outcome.result
        return Done(table, Notes(outcome.messages, tuple(opening), tuple(closing)))

    def _identify(self, piece: Piece) -> tuple[pa.Table, list[str], list[str]]:
        if piece.span is None:
            return self._table(Inputs([piece.source]).batches(self.reading)), [], []
        assert isinstance(piece.source, StoredRecording)
        reader = PieceReader(piece.source, self.reading, piece.span)
        return self._table(reader), reader.opening, reader.closing

    def _table(self, batches: Iterable[Frames]) -> pa.Table:
        tables = [SCHEMA.empty_table()]
        for batch in batches:
            frames, scores = self.judge.scores(batch.with_columns(receiver=self.receiver or batch.receiver))
            tables.append(table_of(self.judge.verdicts(frames, scores, self.explain)))
        return pa.concat_tables(tables).combine_chunks()
