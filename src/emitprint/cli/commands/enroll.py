from __future__ import annotations

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.fit_report import present
from emitprint.cli.messages import counted, say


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
    present(report, as_json)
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
