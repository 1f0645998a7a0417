"""The look that all plots share, drawn without a window or any global state."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from emitprint.io.atomic import replacing

log = logging.getLogger(__name__)

KNOWN_COLOUR = "#2a7fb8"
STRANGER_COLOUR = "#e07b28"
LONGEST_NAME = 24  # characters of a device's name that are drawn


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, saved to `path` at the end of the block."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        matplotlib.rc("text", parse_math=False)  # a device may have $ in its name
        matplotlib.rc("font", size=9)
        matplotlib.rc("axes", titlelocation="left", titlesize=10)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("legend", frameon=False)
        figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())
    log.info("Wrote %s", path)


def device_colour(number: int) -> tuple[float, ...]:
    """Ten strong colours, then their pale twins."""
    return matplotlib.colormaps["tab20"]((2 * number + number // 10 % 2) % 20)
