from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, say, tally
from emitprint.cli.output import print_json
from emitprint.cli.spreading import Cluster, Jobs


@command
def scan(
    registry: options.RegistryPath,
    archive: Annotated[Path, Argument(metavar="ARCHIVE", help="A folder of recordings, or one recording.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="For verdicts.parquet, and what resumes a scan.")],
    jobs: Jobs = None,
    cluster: Cluster = None,
    explain: Annotated[bool, Option("--explain", help="Fill the explanation column.")] = False,
    receiver: options.Receiver = None,
    signal: options.Signal = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Identify a tree of recordings into Parquet, in parallel.

    The registry is not changed. Run it again to resume, or to add the files that are new.
    """
    from emitprint.scan import scanning
    from emitprint.workers import Workers

    with options.existing_registry(registry, receiver) as site, Workers(jobs, cluster) as workers:
        summary = scanning.scan(
            site,
            archive,
            out,
            workers,
            signal=signal,
            receiver=receiver,
            explain=explain,
            rate=rate,
            freq=freq,
            format=format,
        )
    if as_json:
        print_json([vars(summary) | {"path": str(summary.path)}])
    if summary.resumed:
        say(f"{counted(summary.resumed, 'piece')} had been done before")
    say(f"Wrote {summary.path} from {counted(summary.files, 'file')}, {tally(summary.verdicts)}")
