from __future__ import annotations

import shlex
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, printable
from emitprint.cli.output import print_json
from emitprint.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from emitprint.demo import Outcome, Tally


@command
def demo(
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the recordings and the registry in this new folder.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Another seed is another site.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Run the main job on a simulated site.

    It detects, enrols, identifies and discovers, and checks the outcome against the truth.
    """
    from rich.console import Console

    from emitprint.demo import run_demo

    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        if any(keep.iterdir()):
            raise UsageError(f"{keep} is not empty; name a new folder")
    with nullcontext(keep) if keep else TemporaryDirectory() as folder:
        outcome = run_demo(Path(folder), seed)
    if as_json:
        print_json(outcome.tallies)
        return
    console = Console(highlight=False, emoji=False)
    _tell(console, outcome)
    if keep:
        registry, recording = (
            printable(shlex.quote(str(keep / name))) for name in ("site.db", "later.sigmf-meta")
        )
        hints = [f"devices {registry} --plot map.png", f"identify {registry} {recording} --explain"]
    else:
        hints = ["enroll site.db captures/  (one folder for each device)", "identify site.db today/"]
    console.print("\n[bold]Next[/]" if keep else "\n[bold]With your own captures[/]")
    for hint in hints:
        console.print(f"   emitprint {hint}", markup=False, soft_wrap=True)


def _tell(console: Console, outcome: Outcome) -> None:
    from emitprint.demo import SNR_DB

    everyone = outcome.tallies
    enrolled = [one for one in everyone if one.role == "enrolled"]
    *strangers, spoofer = everyone[len(enrolled) :]
    others = [*strangers, spoofer]

    def share(field: str, tallies: list[Tally]) -> str:
        count, sent = sum(getattr(one, field) for one in tallies), sum(one.sent for one in tallies)
        return f"[bold]{count} of {sent}[/]"

    def step(title: str, *lines: str) -> None:
        console.print(f"\n[bold cyan]{title}[/]", *lines, sep="\n   ")

    console.print(f"A simulated site: {len(everyone)} Bluetooth LE beacons of one model, at {SNR_DB} dB SNR.")
    step(
        "1. Detect and enrol",
        f"{len(enrolled)} beacons, from [bold]{outcome.enrolment_found} of {outcome.enrolment_sent}[/] "
        "packets found in raw IQ.",
    )
    step(
        "2. Identify",
        f"Later that day {len(strangers)} strangers arrive, and {spoofer.device} sends the exact bits "
        f"of {outcome.victim}.\n",
    )
    console.print(_table(everyone))
    console.print(f"\n   Named rightly: {share('right', enrolled)}.", end=" ")
    console.print(f"Strangers rejected: {share('unknown', strangers)}.")
    step(
        "3. Catch the spoofer",
        f"{share('spoof_alerts', [spoofer])} alerts that {outcome.stolen_address} came from other hardware.",
        f"False alerts on genuine packets: {share('spoof_alerts', enrolled)}.",
    )
    groups = counted(len(outcome.discovered), "new device")
    step("4. Discover", f"The unknown packets form [bold]{groups}[/]; the truth is {len(others)}.")
    for one in others:
        if one.discovered_as:
            console.print(
                f"   {one.device} is now {one.discovered_as} in {share('matched', [one])} fresh packets"
            )
        else:
            console.print(f"   {one.device} was [yellow]not discovered[/]")


def _table(tallies: list[Tally]) -> Table:
    from rich.table import Table

    def cell(count: int, is_wanted: bool) -> str:
        return f"[{'green' if is_wanted else 'yellow'}]{count}[/]" if count else "[dim]-[/]"

    table = Table("truth", "", box=None, padding=(0, 0, 0, 3))
    for heading in ("sent", "found", "named", "misnamed", "unknown", "spoof alerts"):
        table.add_column(heading, justify="right")
    for one in tallies:
        table.add_row(
            one.device,
            one.role,
            str(one.sent),
            str(one.found),
            cell(one.right, True),
            cell(one.wrong, False),
            cell(one.unknown, one.role != "enrolled"),
            cell(one.spoof_alerts, one.role == "spoofer"),
        )
    return table
