from __future__ import annotations

import shlex
from collections import Counter
from typing import Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import VERDICT_COLUMNS
from emitprint.cli.messages import counted, say, tally
from emitprint.cli.output import Table, print_json


@command
def identify(
    registry: options.RegistryPath,
    inputs: options.InputPaths,
    fuse: options.Fuse = None,
    explain: Annotated[
        bool, Option("--explain", help="Say which features put a burst outside its nearest device.")
    ] = False,
    remember: Annotated[
        bool,
        Option("--remember/--no-remember", help="Log the sightings, and keep unknown bursts for discover."),
    ] = True,
    receiver: options.Receiver = None,
    signal: options.Signal = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Say who sent each burst."""
    from emitprint.inputs import load

    table = Table(VERDICT_COLUMNS)
    verdicts: Counter[str] = Counter()
    alerts: Counter[str] = Counter()
    with options.existing_registry(registry, receiver) as site:
        opened = load(inputs, rate=rate, freq=freq, format=format, receiver=receiver)
        for batch in site.identify_batches(
            opened, fuse=fuse, remember=remember, explain=explain, signal=signal
        ):
            (print_json if as_json else table.print)(batch)
            verdicts.update(batch.verdict)
            alerts.update(filter(None, batch.alert))
    say(", ".join([tally(verdicts), *(counted(count, f"{alert} alert") for alert, count in alerts.items())]))
    if remember and verdicts["unknown"]:
        say(f"To group the unknown ones into devices: emitprint discover {shlex.quote(str(registry))}")
