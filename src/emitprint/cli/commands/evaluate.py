from __future__ import annotations

from dataclasses import asdict

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, say
from emitprint.cli.output import print_json, show_rows

_MEANINGS = {
    "closed": "known bursts whose nearest device is right",
    "auroc": "strangers score above known bursts",
    "oscr": "area under right-and-accepted against strangers accepted",
    "ccr": "known bursts accepted and right",
    "frr": "known bursts rejected",
    "urr": "strangers rejected",
    "acc": "right decisions among all bursts",
    "h_score": "harmonic mean of ccr and urr",
}


@command
def evaluate(
    registry: options.RegistryPath,
    inputs: options.InputPaths,
    fuse: options.Fuse = None,
    plot: options.Plot = None,
    device: options.Device = None,
    device_from: options.DeviceFrom = None,
    receiver: options.Receiver = None,
    signal: options.Signal = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Score labelled input, changing nothing.

    Labels that are not enrolled are the strangers.
    """
    from emitprint.inputs import load

    options.check_output(plot, *options.PICTURE_SUFFIXES)
    with options.existing_registry(registry, receiver) as site:
        opened = load(
            inputs,
            rate=rate,
            freq=freq,
            format=format,
            device=device,
            device_from=device_from,
            receiver=receiver,
        )
        evaluation = site.evaluate(opened, fuse=fuse, signal=signal)
    metrics = evaluation.metrics
    known, strangers = metrics.tn + metrics.fp, metrics.tp + metrics.fn
    if as_json:
        print_json([metrics])
    else:
        values = asdict(metrics)
        show_rows(
            [{"measure": name, "value": values[name], "meaning": text} for name, text in _MEANINGS.items()]
        )
    say(f"{counted(known, 'burst')} of enrolled devices, {strangers:,} of strangers")
    if plot:
        from emitprint.plots.evaluation import plot_evaluation

        plot_evaluation(evaluation, plot)
