"""Verdicts as Arrow tables, with the columns of `identify --json`."""

from __future__ import annotations

from dataclasses import asdict

import pyarrow as pa

from emitprint.judging.verdicts import Verdicts

_DEVIATION = pa.struct(
    {"feature": pa.string(), "sigmas": pa.float64(), "amount": pa.float64(), "unit": pa.string()}
)

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("source", "part"), pa.string()),
        **dict.fromkeys(("index", "start", "length"), pa.int64()),
        **dict.fromkeys(("time", "timestamp", "snr_db"), pa.float64()),
        **dict.fromkeys(("claimed", "reason", "verdict", "device", "nearest"), pa.string()),
        "score": pa.float64(),
        "alert": pa.string(),
        "explanation": pa.list_(_DEVIATION),
    }
)


def table_of(verdicts: Verdicts) -> pa.Table:
    """`source` is left empty, for `placed` to fill."""
    rows = list(verdicts)
    columns = {name: [getattr(row, name) for row in rows] for name in SCHEMA.names}
    columns["source"] = [None] * len(rows)
    columns["explanation"] = [found and list(map(asdict, found)) for found in columns["explanation"]]
    return pa.table(columns, SCHEMA)


def placed(table: pa.Table, source: str, first_index: int) -> pa.Table:
    """A piece's table as part of its file's."""
    name = source.encode(errors="backslashreplace").decode()  # Parquet holds only UTF-8
    columns = {"source": pa.repeat(name, len(table)), "index": table["index"].to_numpy() + first_index}
    return pa.table({column: columns.get(column, table[column]) for column in SCHEMA.names}, SCHEMA)
