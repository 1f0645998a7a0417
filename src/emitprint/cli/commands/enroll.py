"""The commands that fit: enroll, refit and calibrate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import attributes
from emitprint.cli.messages import counted, printable, say
from emitprint.cli.output import Table, print_json, show, show_rows

if TYPE_CHECKING:
    from emitprint.registry.enrolling import FitReport

_MOST_LISTED = 8


@command
def enroll(
    registry: options.RegistryPath,
    inputs: options.InputPaths,
    device: options.Device = None,
    device_from: options.DeviceFrom = None,
    signal: options.Signal = None,
    recipe: options.RecipeSpec = None,
    model: options.ModelPath = None,
    frr: options.Frr = None,
    receiver: options.Receiver = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Add devices, creating the registry if needed.

    A burst's device is --device, else the frames file's label, else the name of its folder.
    """
    from emitprint.inputs import load
    from emitprint.registry import Registry

    with Registry(registry) as site:
        opened = load(
            inputs,
            rate=rate,
            freq=freq,
            format=format,
            device=device,
            device_from=device_from,
            receiver=receiver,
        )
        report = site.enroll(opened, recipe=recipe, model=model, frr=frr, signal=signal)
    _present(report, as_json)
    enrolled = {one.device for one in report.devices}
    if not (device or device_from):
        from emitprint.io.sources import Recording
        from emitprint.registry.roster import tidy_name

        named = {
            source.device for source in opened.sources if source.device and isinstance(source, Recording)
        }
        for name in sorted(set(map(tidy_name, named)) - enrolled):
            say(f"warning: {name} is not enrolled: its files hold no usable burst that is new", "yellow")
    added = sum(one.added for one in report.devices)
    say(f"Enrolled {counted(added, 'new burst')}; {registry} holds {counted(len(enrolled), 'device')}")


@command
def refit(
    registry: options.RegistryPath,
    recipe: options.RecipeSpec = None,
    model: options.ModelPath = None,
    frr: options.Frr = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit again from the stored frames."""
    with options.existing_registry(registry) as site:
        _present(site.refit(recipe=recipe, model=model, frr=frr), as_json)


@command
def calibrate(
    registry: options.RegistryPath,
    inputs: options.InputPaths,
    receiver: Annotated[str, typer.Option("--receiver", metavar="NAME", help="A name for the new receiver.")],
    device: options.Device = None,
    device_from: options.DeviceFrom = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Learn a receiver's offset from bursts of enrolled devices.

    `identify --receiver NAME` then applies it, as does a frames file that names the receiver.
    """
    from emitprint.inputs import load

    with options.existing_registry(registry) as site:
        opened = load(inputs, rate=rate, freq=freq, format=format, device=device, device_from=device_from)
        result = site.calibrate(opened, receiver)
    show([result], attributes("receiver", "bursts", "devices", "before", "after"), as_json)
    say("before and after: the share of these same bursts that is accepted and named rightly")


def _present(report: FitReport, as_json: bool) -> None:
    for cause, count in report.skipped.items():
        say(f"Not stored: {counted(count, 'burst')}, {cause}")
    if as_json:
        print_json(report.devices)
        return
    Table(attributes("device", "bursts", "added", "set_aside")).print(report.devices)
    if report.separation:
        typer.echo("\nWhat separates the devices (spread between them / spread within one):")
        ranked = sorted(report.separation.items(), key=lambda pair: -pair[1])[:_MOST_LISTED]
        show_rows([{"feature": feature, "ratio": ratio} for feature, ratio in ranked])
    if len(report.devices) > 1 and (report.separation or report.confusable):
        pairs = [f"{one} and {other}" for one, other in report.confusable[:_MOST_LISTED]]
        more = len(report.confusable) - len(pairs)
        listed = "; ".join([*pairs, *([f"{more} more pairs"] if more else [])])
        typer.echo(f"\nHard to tell apart: {printable(listed) or 'none'}")
    for title, detail in report.details.items():
        if isinstance(detail, list):
            typer.echo(f"\n{title}:")
            show_rows(detail)
        else:
            typer.echo(
                printable(f"{title}: {detail:.4g}" if isinstance(detail, float) else f"{title}: {detail}")
            )
