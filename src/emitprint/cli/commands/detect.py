from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.columns import DETECTION_COLUMNS
from emitprint.cli.messages import counted, say
from emitprint.cli.output import Table, print_json
from emitprint.errors import UsageError

if TYPE_CHECKING:
    from emitprint.io.frames import Frames
    from emitprint.io.sources import Source


@command
def detect(
    inputs: options.InputPaths,
    signal: options.Signal = None,
    out: Annotated[
        Path | None, Option("--out", metavar="FILE", help="Write the bursts to a frames file (.npz).")
    ] = None,
    annotate: Annotated[
        Path | None,
        Option("--annotate", metavar="FOLDER", help="Write SigMF annotations of each recording here."),
    ] = None,
    plot: options.Plot = None,
    device: options.Device = None,
    device_from: options.DeviceFrom = None,
    receiver: options.Receiver = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    format: options.Format = None,
    as_json: options.AsJson = False,
) -> None:
    """List the bursts in recordings."""
    from emitprint.inputs import Reading, load
    from emitprint.io.frames import Frames
    from emitprint.judging.screening import screen
    from emitprint.judging.verdicts import detections, without_samples

    options.check_frames_output(out)
    options.check_output(plot, *options.PICTURE_SUFFIXES)
    opened = load(
        inputs, rate=rate, freq=freq, format=format, device=device, device_from=device_from, receiver=receiver
    )
    if out and out.exists() and any(out.samefile(source.source) for source in opened.sources):
        raise UsageError(f"{out} is also an input; name another file")
    reading = Reading(signal, opened.lowest_tuning(signal) if out else None)
    table, count = Table(DETECTION_COLUMNS), 0
    kept: list[Frames] = []
    found: list[tuple[Source, Frames]] = []
    for source, batches in opened.by_source(reading):
        places = []
        for batch in batches:
            frames, _ = screen(batch)
            (print_json if as_json else table.print)(detections(frames))
            count += len(frames)
            if out:
                kept.append(frames)
            if plot or annotate:
                places.append(without_samples(frames))
        found.append((source, Frames.join(places or [Frames.of_rows([], source.sample_rate)])))
    say(f"{counted(count, 'burst')} in {counted(len({one.source for one in opened.sources}), 'file')}")
    if out and kept:
        from emitprint.io.frames_file import write_frames

        write_frames(out, Frames.join(kept))
        say(f"Wrote {out}")
    if annotate:
        _annotate(found, annotate)
    if plot:
        from emitprint.plots.spectrogram import plot_bursts

        plot_bursts(found, plot)


def _annotate(found: list[tuple[Source, Frames]], folder: Path) -> None:
    from emitprint.io.sigmf_writer import write_annotations
    from emitprint.io.sources import Annotation, Recording

    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for number, (source, frames) in enumerate(found):
        if isinstance(source, Recording):
            stem = Path(source.source).stem
            stem = f"{stem}-{number}" if stem in taken else stem
            taken.add(stem)
            marks = map(Annotation, frames.start.tolist(), frames.span.tolist(), frames.claimed)
            say(f"Wrote {write_annotations(source, list(marks), folder / f'{stem}.sigmf-meta')}")
