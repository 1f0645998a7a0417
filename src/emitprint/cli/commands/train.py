"""The command that trains an encoder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, say
from emitprint.cli.output import print_json, show_rows
from emitprint.errors import EmitprintError, InputError, UsageError

if TYPE_CHECKING:
    from emitprint.io.frames import Frames
    from emitprint.recipes.recipe import Enrolment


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
    from emitprint.inputs import Reading, load
    from emitprint.recipes import find_recipe
    from emitprint.recipes.fitting import prepare
    from emitprint.recipes.recipe import DEFAULT_FRR
    from emitprint.specs import spec_name, with_options

    needs = find_recipe(recipe)[0].needs
    if not needs.model:
        raise UsageError(f"{spec_name(recipe)} has no encoder to train; choose a recipe such as vq or dpr")
    if unlabelled and not needs.unlabelled:
        raise UsageError(f"{spec_name(recipe)} learns from labelled bursts alone: leave out --unlabelled")
    _check_replaceable(out)
    checkpoint = out.with_name(f"{out.name}.training")
    recipe_type, settings = prepare(with_options(recipe, epochs=epochs), DEFAULT_FRR, seed, None, checkpoint)

    opened = load(inputs, rate=rate, freq=freq, format=format, device=device, device_from=device_from)
    signal = signal or opened.stated_signal()
    working = opened.lowest_tuning(signal)
    frames, pool = opened.collect(Reading(signal, working, labelled=True)), None
    if unlabelled:
        pool = load(unlabelled, rate=rate, freq=freq, format=format).collect(Reading(signal, working))
    enrolment = _enrolment(frames, pool)
    bursts, devices = counted(len(enrolment.frames), "burst"), counted(enrolment.device_count, "device")
    try:
        model = recipe_type.train(enrolment, settings)
    except KeyboardInterrupt:
        say("Interrupted; the same command goes on from the last whole epoch")
        raise
    model.write(out)
    say(f"Trained on {bursts} of {devices}")

    card = model.card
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


def _enrolment(frames: Frames, pool: Frames | None) -> Enrolment:
    import numpy as np

    from emitprint.encoders.holdout import frame_digests
    from emitprint.io.frames import is_set
    from emitprint.judging.screening import only, screen
    from emitprint.recipes.recipe import Enrolment
    from emitprint.registry.roster import tidy_name

    frames, usable = screen(frames)
    # A burst given twice could land on both sides of the validation split.
    first = np.isin(np.arange(len(frames)), np.unique(frame_digests(frames), return_index=True)[1])
    kept = usable & is_set(frames.device) & first
    if not kept.any():
        raise EmitprintError("there is no usable, labelled burst to train on")
    if not kept.all():
        say(f"Left out: {counted(int(np.sum(~kept)), 'burst')}, unusable, unlabelled or repeated")
    labels = np.unique([tidy_name(name) for name in frames.device[kept]], return_inverse=True)[1]
    return Enrolment(only(frames, kept), labels, only(*screen(pool)) if pool else None)
