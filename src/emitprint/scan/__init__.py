"""Identifies a whole tree of recordings into Parquet, on any number of workers."""

from emitprint.errors import MissingExtraError

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise MissingExtraError("scan", "scan") from error
