"""A scan from start to end: divide, identify what is not yet kept, check the seams, and write the table."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from emitprint import __version__, storage
from emitprint.errors import InputError
from emitprint.inputs import load
from emitprint.io.atomic import replacing
from emitprint.io.sources import Source
from emitprint.io.stored import StoredRecording
from emitprint.progress import track
from emitprint.registry import Registry
from emitprint.registry.intake import reading_for
from emitprint.scan.pieces import PIECE_SAMPLES, Span, divide
from emitprint.scan.table import SCHEMA, placed
from emitprint.scan.work import Done, Identification, Notes, Piece
from emitprint.workers import Workers, prepare_output

log = logging.getLogger(__name__)

VERDICTS = "verdicts.parquet"
PIECES = "_pieces"  # readers of a Parquet folder pass over names that begin with an underscore
_OUR_PIECE = re.compile(r"[0-9a-f]{32}\.arrow|\.[0-9a-f]{16}\.partial")
_TASK_SAMPLES = 1 << 23  # small files travel together, since each task carries the fitted recipe
_TASK_FILES = 256
_ROW_GROUP = 1 << 17


@dataclass(frozen=True)
class Summary:
    path: Path
    files: int
    pieces: int
    resumed: int  # pieces that an earlier scan had finished
    verdicts: Counter[str]


@dataclass
class _File:
    source: Source
    identity: str
    pieces: list[Piece]

    def divide_at(self, spans: Sequence[Span | None]) -> None:
        keys = (hashlib.sha256(f"{self.identity} {span}".encode()).hexdigest()[:32] for span in spans)
        self.pieces = [Piece(key, self.source, span) for key, span in zip(keys, spans, strict=True)]


def scan(
    registry: Registry,
    archive: Path,
    out: Path,
    workers: Workers,
    *,
    signal: str | None = None,
    receiver: str | None = None,
    explain: bool = False,
    piece_samples: int = PIECE_SAMPLES,
    **overrides: str | None,
) -> Summary:
    """`overrides` are the `rate`, `freq` and `format` of `load`. A bad file is logged as an error."""
    roster, judge = registry.judge()
    work = Identification(judge, reading_for(roster, signal), receiver, explain)
    # Workers need absolute paths, while the table keeps the user's spelling.
    sources = load(archive.absolute(), **overrides).sources
    state = hashlib.sha256(storage.dump([__version__, roster, judge.recipe, work.reading, receiver, explain]))
    files = []
    for source in sources:
        try:
            files.append(_File(source, f"{state.hexdigest()} {_stamp(source)}", []))
            files[-1].divide_at(divide(source, work.reading, piece_samples) or [None])
        except OSError as error:
            log.error("%s", InputError(source.source, error.strerror or str(error)))
    prepare_output(out)
    kept = _Kept(out / PIECES)
    resumed = sum(kept.recall(piece) for file in files for piece in file.pieces)
    unsettled = files
    while unsettled:
        kept.complete([piece for file in unsettled for piece in file.pieces], work, workers)
        unsettled = [file for file in unsettled if _rejoin(file, kept.notes)]
    pieces = [piece for file in files for piece in file.pieces]
    for level, text in (message for piece in pieces for message in kept.notes[piece.key].messages):
        log.log(level, "%s", text)
    verdicts = _write(_tables(files, kept, archive), out / VERDICTS)
    kept.discard_others()
    return Summary(out / VERDICTS, len(files), len(pieces), resumed, verdicts)


class _Kept:
    """The finished pieces, one file each."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self.notes: dict[str, Notes] = {}

    def recall(self, piece: Piece) -> bool:
        """Whether `piece` is done. One that failed in an earlier scan is tried again."""
        if piece.key not in self.notes and (done := Done.read(self._path(piece))) and not done.notes.failed:
            self.notes[piece.key] = done.notes
        return piece.key in self.notes

    def complete(self, pieces: Sequence[Piece], work: Identification, workers: Workers) -> None:
        missing = [piece for piece in pieces if not self.recall(piece)]
        with track("Scanning", sum(map(_samples, missing))) as advance:
            tasks = list(_bundled(missing))
            while tasks:
                running, tasks = tasks, []
                for task, outcome in workers.spread(work, running):
                    if outcome.result is None and len(task) > 1:  # find the one file that kills its worker
                        tasks += [[piece] for piece in task]
                        continue
                    results = outcome.result or [Done.failure(task[0].source, str(outcome.failure))]
                    for piece, done in zip(task, results, strict=True):
                        done.write(self._path(piece))
                        self.notes[piece.key] = done.notes
                        advance(_samples(piece))

    def table(self, piece: Piece) -> pa.Table:
        if (done := Done.read(self._path(piece))) is None:
            raise InputError(self._folder, "was changed during the scan, perhaps by another; scan again")
        return done.table

    def discard_others(self) -> None:
        """Remove what belongs to an earlier registry or file, and what a kill left half written."""
        for path in [*self._folder.iterdir(), *self._folder.parent.glob(".*.partial")]:
            if _OUR_PIECE.fullmatch(path.name) and path.stem not in self.notes:
                path.unlink(missing_ok=True)

    def _path(self, piece: Piece) -> Path:
        return self._folder / f"{piece.key}.arrow"


def _stamp(source: Source) -> str:
    stored = [source.store.path] if isinstance(source, StoredRecording) else []
    statuses = [path.stat() for path in (Path(source.source), *stored)]
    times = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
    layout = source.extents if isinstance(source, StoredRecording) else None
    about = source.source, source.part, source.format, source.sample_rate, source.frequency, source.receiver
    return ascii([about, getattr(source, "channel", 0), layout, times])


def _samples(piece: Piece) -> int:
    return piece.span.stop - piece.span.start if piece.span else piece.source.samples or 0


def _bundled(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    task: list[Piece] = []
    for piece in pieces:
        if task and (
            piece.span or len(task) == _TASK_FILES or sum(map(_samples, [*task, piece])) > _TASK_SAMPLES
        ):
            yield task
            task = []
        task.append(piece)
    yield from filter(None, [task])


def _rejoin(file: _File, notes: dict[str, Notes]) -> bool:
    """Join the pieces whose witnesses disagree, and say whether any did."""
    if len(file.pieces) == 1:
        return False
    own = [notes[piece.key] for piece in file.pieces]
    spans = [piece.span for piece in file.pieces if piece.span]
    joined = spans[:1]
    for span, before, after in zip(spans[1:], own, own[1:], strict=False):
        if before.closing == after.opening:
            joined.append(span)
        else:
            joined[-1] = replace(joined[-1], stop=span.stop)
    # Damage is judged, and reported, against a whole file.
    damaged = any(piece.messages for piece in own)
    if joined == spans and not damaged:
        return False
    file.divide_at([None] if damaged or len(joined) == 1 else joined)
    return True


def _tables(files: Iterable[_File], kept: _Kept, archive: Path) -> Iterator[pa.Table]:
    for file in files:
        path, count = Path(file.source.source), 0
        name = str(path if archive.is_absolute() else path.relative_to(Path.cwd()))
        for piece in file.pieces:
            table = kept.table(piece)
            yield placed(table, name, count)
            count += len(table)


def _write(tables: Iterable[pa.Table], path: Path) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    with replacing(path) as file, pyarrow.parquet.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        held, rows = [], 0
        for table in tables:
            verdicts.update(table["verdict"].to_pylist())
            held.append(table)
            rows += len(table)
            if rows >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held, rows = [], 0
        if rows:
            writer.write_table(pa.concat_tables(held))
    return verdicts
