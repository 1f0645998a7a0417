"""The options of the commands that spread their work."""

from __future__ import annotations

from typing import Annotated

from typer import Option

Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Local processes; by default one a core.")]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Use this Dask scheduler's workers instead.")
]
