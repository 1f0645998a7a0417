"""Arguments and options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from emitprint.cli.messages import say
from emitprint.errors import InputError, UsageError

if TYPE_CHECKING:
    from emitprint.registry import Registry


def _any_case(choice: str | None) -> str | None:
    return choice and choice.lower()


RegistryPath = Annotated[Path, Argument(metavar="REGISTRY", help="The registry file.")]
InputPaths = Annotated[
    list[Path], Argument(metavar="INPUT", help="Recordings, frames files, data sets or folders of them.")
]

Rate = Annotated[str | None, Option("--rate", metavar="RATE", help="Sample rate, such as 250k, 2.4M or 2e6.")]
Freq = Annotated[str | None, Option("--freq", metavar="HZ", help="Centre frequency, such as 433.92M.")]
Format = Annotated[
    str | None,
    Option("--format", metavar="TYPE", help="Sample format, such as cu8, cs8, cs16 or cf32; or channel2."),
]
Signal = Annotated[
    str | None,
    Option(
        "--signal",
        metavar="NAME",
        help="burst (the default), wifi, lora, adsb or ble, with any options: lora:sf=7.",
    ),
]
Device = Annotated[str | None, Option("--device", metavar="NAME", help="The device that sent every burst.")]
DeviceFrom = Annotated[
    str | None,
    Option(
        "--device-from",
        metavar="annotation|claimed",
        callback=_any_case,
        help="Name devices by SigMF labels or packet addresses.",
    ),
]
Receiver = Annotated[
    str | None, Option("--receiver", metavar="NAME", help="The receiver that recorded the input.")
]
RecipeSpec = Annotated[
    str | None,
    Option(
        "--recipe", metavar="NAME", help="default, vq, dpr or a comparator, with any options: vq:size=paper."
    ),
]
ModelPath = Annotated[Path | None, Option("--model", metavar="FILE", help="An encoder made by `train`.")]
Frr = Annotated[
    float | None,
    Option("--frr", metavar="SHARE", help="The share of genuine bursts that may be rejected; at first 0.03."),
]
Fuse = Annotated[
    str | None,
    Option(
        "--fuse",
        metavar="file|group|claimed",
        callback=_any_case,
        help="Judge the bursts of each file, group or address together.",
    ),
]
Plot = Annotated[Path | None, Option("--plot", metavar="FILE", help="Draw to a .png, .svg or .pdf file.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON Lines.")]

PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def existing_registry(path: Path, receiver: str | None = None) -> Registry:
    from emitprint.registry import Registry

    if not path.exists():
        raise InputError(path, "there is no such registry; enroll creates one")
    registry = Registry(path)
    if receiver and receiver not in registry.receivers():
        say(f"warning: no receiver {receiver!r} has been calibrated, so nothing is corrected", "yellow")
    return registry


def check_output(path: Path | None, *suffixes: str) -> None:
    """Refuse a path before the work is done, and before a mistyped command overwrites a recording."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise UsageError(f"{path}: its folder does not exist")


def check_frames_output(path: Path | None) -> None:
    """A command may be run again, but never replaces someone's own data."""
    from emitprint.io.frames_file import is_own_frames_file

    check_output(path, ".npz")
    if path and path.is_file() and path.stat().st_size and not is_own_frames_file(path):
        raise UsageError(f"{path} exists, and emitprint did not write it; remove it, or name another file")
