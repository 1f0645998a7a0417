"""The commands that list and edit devices."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import attributes, deviation_text
from emitprint.cli.messages import counted, say
from emitprint.cli.output import local_time, show

Name = Annotated[str, Argument(metavar="DEVICE", help="As `devices` lists it.")]
Names = Annotated[list[str], Argument(metavar="DEVICE", help="As `devices` lists them.")]

_COLUMNS = {
    **attributes("device", "bursts", "confirmed", "sightings"),
    "last seen": lambda status: local_time(status.last_seen),
    "addresses": lambda status: " ".join(status.addresses[:2]) + " ..." * (len(status.addresses) > 2) or None,
    "drift": lambda status: deviation_text(status.drift),
    "advice": lambda status: "enrol it again" if status.re_enrol else None,
}


@command
def devices(
    registry: options.RegistryPath, plot: options.Plot = None, as_json: options.AsJson = False
) -> None:
    """List the devices, with their drift."""
    options.check_output(plot, *options.PICTURE_SUFFIXES)
    with options.existing_registry(registry) as site:
        listed = site.devices()
        show(listed, _COLUMNS, as_json)
        say(f"{counted(len(listed), 'device')}; {counted(site.unknown_count(), 'unknown burst')} kept")
        if plot:
            from emitprint.plots.fingerprints import plot_map

            plot_map(site.fingerprint_map(), plot)


@command
def confirm(registry: options.RegistryPath, names: Names) -> None:
    """Trust discovered devices."""
    with options.existing_registry(registry) as site:
        site.confirm(*names)
    say(f"Confirmed {', '.join(names)}")


@command
def rename(
    registry: options.RegistryPath,
    name: Name,
    new_name: Annotated[str, Argument(metavar="NAME", help="The new name.")],
) -> None:
    """Name a device, which also confirms it."""
    with options.existing_registry(registry) as site:
        site.rename(name, new_name)
    say(f"Renamed {name} to {new_name}")


@command
def merge(
    registry: options.RegistryPath,
    names: Names,
    into: Annotated[str | None, Option("--into", metavar="NAME", help="The name of the result.")] = None,
) -> None:
    """Join devices that are one transmitter.

    Without --into the result keeps the name of the first confirmed device.
    """
    with options.existing_registry(registry) as site:
        say(f"Merged into {site.merge(*names, into=into)}")


@command
def split(
    registry: options.RegistryPath,
    name: Name,
    new_name: Annotated[str | None, Argument(metavar="NAME", help="A name for the part split off.")] = None,
    parts: Annotated[
        int | None, Option("--parts", metavar="N", min=2, help="How many transmitters it holds.")
    ] = None,
    sources: Annotated[
        list[Path] | None,
        Option("--source", metavar="PATH", help="Split off the bursts of this file or folder."),
    ] = None,
) -> None:
    """Divide a device that is several transmitters.

    The largest part keeps the name. The others are unconfirmed until you name them.
    """
    with options.existing_registry(registry) as site:
        say(f"Split into {', '.join(site.split(name, new_name, parts=parts, sources=sources or ()))}")


@command
def forget(
    registry: options.RegistryPath,
    names: Names,
    purge: Annotated[
        bool,
        Option("--purge", help="Also erase their frames and sightings, and all history. Cannot be undone."),
    ] = False,
) -> None:
    """Remove devices."""
    with options.existing_registry(registry) as site:
        site.forget(*names, purge=purge)
    say(f"{'Erased' if purge else 'Forgot'} {', '.join(names)}")


@command
def undo(registry: options.RegistryPath) -> None:
    """Take back the latest change."""
    with options.existing_registry(registry) as site:
        say(f"Undid: {site.undo().summary}")


@command
def history(registry: options.RegistryPath, as_json: options.AsJson = False) -> None:
    """List the changes that undo can take back."""
    with options.existing_registry(registry) as site:
        show(
            site.history(), {"time": lambda change: local_time(change.time), **attributes("summary")}, as_json
        )


@command
def export(
    registry: options.RegistryPath,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The frames file (.npz) to write.")],
    names: Annotated[list[str] | None, Argument(metavar="DEVICE", help="By default, all.")] = None,
) -> None:
    """Write devices' enrolled frames to a frames file."""
    from emitprint.io.frames_file import write_frames

    options.check_frames_output(out)
    with options.existing_registry(registry) as site:
        frames = site.frames(*names or ())
    write_frames(out, frames)
    say(f"Wrote {counted(len(frames), 'frame')} to {out}")
