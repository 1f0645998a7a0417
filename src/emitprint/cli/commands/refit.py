"""The commands that fit again with no new device."""

from __future__ import annotations

from typing import Annotated

import typer

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import attributes
from emitprint.cli.fit_report import present
from emitprint.cli.messages import say
from emitprint.cli.output import show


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
        present(site.refit(recipe=recipe, model=model, frr=frr), as_json)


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
