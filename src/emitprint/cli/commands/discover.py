from __future__ import annotations

import shlex
from typing import Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import attributes
from emitprint.cli.messages import counted, say
from emitprint.cli.output import show

_COLUMNS = {**attributes("device", "bursts"), "claimed": lambda new: " ".join(new.claimed[:4]) or None}


@command
def discover(
    registry: options.RegistryPath,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the groups and change nothing.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Group the kept unknown bursts into new devices."""
    with options.existing_registry(registry) as site:
        found = site.discover(dry_run=dry_run)
        kept = site.unknown_count()
    show(found, _COLUMNS, as_json)
    outcome = (
        f"{'Would add' if dry_run else 'Added'} {counted(len(found), 'new device')}"
        if found
        else "No new device"
    )
    say(f"{outcome}; {counted(kept, 'unknown burst')} still kept")
    if found and not dry_run:
        say(f"To name and trust one: emitprint rename {shlex.quote(str(registry))} {found[0].device} NAME")
