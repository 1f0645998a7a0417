from __future__ import annotations

import textwrap

import typer

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import attributes
from emitprint.cli.messages import counted
from emitprint.cli.output import Table, print_json


@command
def audit(
    inputs: options.InputPaths,
    plot: options.Plot = None,
    device_from: options.DeviceFrom = None,
    signal: options.Signal = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Check whether labelled data can support a fingerprint.

    Says whether level, receiver, day or payload alone predicts the label, and how accuracy falls across
    files, receivers and days. --plot draws each physical feature's histogram by device.
    """
    from emitprint.audit import audit as examine
    from emitprint.inputs import load

    options.check_output(plot, *options.PICTURE_SUFFIXES)
    frames = load(inputs, rate=rate, freq=freq, format=format, device_from=device_from).frames(signal)
    report = examine(frames)
    if as_json:
        print_json([report])
    else:
        typer.echo(f"{counted(report.bursts, 'burst')} of {counted(report.devices, 'device')}")
        for heading, checks in (("shortcut", report.shortcuts), ("fingerprint on another", report.shifts)):
            typer.echo()
            Table({heading: lambda check: check.name, **attributes("accuracy", "chance", "finding")}).print(
                checks
            )
        first, *rest = report.conclusion
        typer.secho(f"\n{report.verdict.capitalize()}. {first}", bold=True)
        for sentence in rest:
            typer.echo(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
    if plot:
        from emitprint.plots.audit import plot_features

        plot_features(frames, plot)
