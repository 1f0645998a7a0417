from __future__ import annotations

from emitprint.cli.app import command
from emitprint.cli.options import AsJson, Format, Freq, InputPaths, Rate
from emitprint.cli.output import show
from emitprint.units import format_hertz

_COLUMNS = {
    "source": lambda row: row["source"],
    "part": lambda row: row["part"],
    "format": lambda row: row["format"],
    "rate": lambda row: format_hertz(row["sample_rate"], "S/s"),
    "frequency": lambda row: format_hertz(row["frequency"]) if row["frequency"] else "unknown",
    "samples": lambda row: row["samples"],
    "seconds": lambda row: None if row["frames"] else row["samples"] / row["sample_rate"],
    "frames": lambda row: row["frames"],
    "signal": lambda row: row["signal"],
}


@command
def info(
    inputs: InputPaths, rate: Rate = None, freq: Freq = None, format: Format = None, as_json: AsJson = False
) -> None:
    """Say how the input is read."""
    from emitprint.inputs import load
    from emitprint.io.sources import FrameSet

    rows = [
        {"source": source.name}
        | {
            key: getattr(source, key)
            for key in ("format", "sample_rate", "frequency", "samples", "part", "signal")
        }
        | {"frames": source.count if isinstance(source, FrameSet) else None}
        for source in load(inputs, rate=rate, freq=freq, format=format).sources
    ]
    show(rows, _COLUMNS, as_json)
