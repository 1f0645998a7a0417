"""The command that trains an encoder."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, say
from emitprint.cli.output import print_json, show_rows
from emitprint.errors import InputError, UsageError


@command
def train(
    inputs: options.InputPaths,
    recipe: Annotated[
        str, Option(metavar="NAME", help="vq, dpr or a comparator, with any options: dpr:encoder=tiny.")
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="The most passes over the data.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="For every random choice.")] = 42,
    unlabelled: Annotated[
        list[Path] | None,
        Option(metavar="INPUT", help="Bursts of any device, for recipes that learn from such."),
    ] = None,
    device: options.Device = None,
    device_from: options.DeviceFrom = None,
    signal: options.Signal = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """Train an encoder on labelled bursts, for `enroll --model`.

    Progress is kept in MODEL.training: after an interrupt, the same command goes on from there.
    """
    from emitprint import pretraining
    from emitprint.encoders.model import SEEN
    from emitprint.inputs import load
    from emitprint.specs import spec_name, with_options

    _check_replaceable(out)
    labelled = load(inputs, rate=rate, freq=freq, format=format, device=device, device_from=device_from)
    try:
        model = pretraining.train(
            labelled,
            with_options(recipe, epochs=epochs),
            seed=seed,
            signal=signal,
            unlabelled=load(unlabelled, rate=rate, freq=freq, format=format) if unlabelled else None,
            checkpoint=out.with_name(f"{out.name}.training"),
        )
    except KeyboardInterrupt:
        say("Interrupted; the same command goes on from the last whole epoch")
        raise
    model.write(out)

    card = model.card
    say(f"Trained on {counted(len(model.arrays[SEEN]), 'burst')} of {counted(card.classes, 'device')}")
    if as_json:
        print_json([{"model": str(out), "recipe": card.recipe, "flops": card.flops, **card.training}])
    else:
        show_rows(card.training.get("stages", []))
    say(f"Wrote {out}. Next: emitprint enroll REGISTRY INPUT --recipe {spec_name(recipe)} --model {out}")


def _check_replaceable(out: Path) -> None:
    from emitprint.encoders.model import Model

    options.check_output(out)
    if out.is_dir() or (out.exists() and out.stat().st_size):
        try:
            Model.read(out)
        except InputError as error:
            raise UsageError(f"{out} exists and is not a model, so it is left alone") from error
