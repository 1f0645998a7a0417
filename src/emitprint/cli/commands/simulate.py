from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import counted, say
from emitprint.cli.output import print_json, show_rows
from emitprint.errors import UsageError

_SIGMF_SUFFIXES = (".sigmf-meta", ".sigmf-data")
_MOST_LISTED = 40


def _count(help: str, least: int = 1) -> Any:
    return Option(metavar="N", min=least, help=help)


@command
def simulate(
    out: Annotated[
        Path,
        Argument(
            metavar="OUT", help="A frames file (.npz), a recording (.sigmf-meta), or a folder for recordings."
        ),
    ],
    signal: Annotated[
        str,
        Option(metavar="NAME", help="ook, fsk, wifi, lora, adsb or ble, with any options: lora:sf=9."),
    ] = "ook",
    devices: Annotated[int, _count("Transmitters, all of one model.")] = 10,
    packets: Annotated[int, _count("Packets from each, to each receiver on each day.")] = 20,
    receivers: Annotated[int, _count("Receivers.")] = 1,
    days: Annotated[int, _count("Days.")] = 1,
    first_device: Annotated[int, _count("The number of the first transmitter.", 0)] = 0,
    first_receiver: Annotated[int, _count("The number of the first receiver.", 0)] = 0,
    first_day: Annotated[int, _count("The number of the first day.", 0)] = 0,
    spoofers: Annotated[int, _count("Extra transmitters that send the exact bits of the first ones.", 0)] = 0,
    randomising: Annotated[int, _count("How many of the last transmitters keep changing address.", 0)] = 0,
    seed: Annotated[int, Option(metavar="N", help="Fixes each transmitter, receiver and day.")] = 0,
    take: Annotated[int, _count("Another take gives fresh packets in the same conditions.", 0)] = 0,
    snr: Annotated[float, Option(metavar="DB", help="Signal over the noise in the sampled band.")] = 20,
    level: Annotated[float, Option(metavar="DBFS", help="Signal level; from about 0 up it clips.")] = -15,
    spread: Annotated[float, Option(metavar="FACTOR", help="Scales how much the units differ.")] = 1,
    temperature: Annotated[float | None, Option(metavar="CELSIUS", help="Replaces the day's.")] = None,
    rate: options.Rate = None,
    freq: options.Freq = None,
    equalised: Annotated[bool, Option("--equalised", help="Equalise wifi frames as WiSig does.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate transmitters with known flaws, and list them.

    A transmitter depends only on --seed and its number, so one run can make an enrolment and another a later
    test with strangers. Recordings carry the true devices as annotations: enrol them with --device-from
    annotation.
    """
    from emitprint.io.frames_file import write_frames
    from emitprint.simulate import Site
    from emitprint.simulate.protocols import find_protocol
    from emitprint.simulate.traffic import MOST_PACKETS, device_name
    from emitprint.units import parse_hertz

    if (devices + spoofers) * packets * receivers * days > MOST_PACKETS:
        raise UsageError(f"one run writes at most {MOST_PACKETS:,} packets")
    if max(spoofers, randomising) > devices:
        raise UsageError("--spoofers and --randomising cannot exceed --devices")
    site = Site(
        signal,
        seed,
        snr_db=snr,
        sample_rate=parse_hertz(rate) if rate else None,
        offset=find_protocol(signal).frequency - parse_hertz(freq) if freq else 0,
        level_dbfs=level,
        spread=spread,
    )
    genuine = range(first_device, first_device + devices)
    senders = range(first_device, genuine.stop + spoofers)
    victims = dict(zip(senders[devices:], genuine, strict=False))
    fleeting = genuine[devices - randomising :]
    traffic: dict[str, Any] = {
        "take": take,
        "temperature": temperature,
        "spoofers": victims,
        "randomising": fleeting,
    }
    heard_by, heard_on = range(first_receiver, first_receiver + receivers), range(first_day, first_day + days)

    if out.suffix.lower() == ".npz":
        options.check_output(out)
        _refuse_to_replace([out], overwrite)
        frames = site.frames(
            senders, packets, receivers=heard_by, days=heard_on, equalised=equalised, **traffic
        )
        write_frames(out, frames)
    elif equalised:
        raise UsageError("only frames can be equalised; name an .npz file")
    else:
        paths = _recording_paths(out, heard_by, heard_on)
        _refuse_to_replace(
            [path.with_suffix(end) for path in paths.values() for end in _SIGMF_SUFFIXES], overwrite
        )
        for (receiver, day), path in paths.items():
            recording = site.recording(senders, packets, receiver=receiver, day=day, **traffic)
            path.parent.mkdir(exist_ok=True)
            recording.write(path)

    listed = senders if as_json else senders[:_MOST_LISTED]
    traits, addresses = site.transmitters(listed), site.addresses(victims.get(own, own) for own in listed)
    truth = [
        {
            "device": device_name(number),
            "claimed": None if number in fleeting else addresses[row],
            "spoofs": device_name(victims[number]) if number in victims else None,
        }
        | {name: values[row] for name, values in traits.items() if as_json or name == "carrier_ppm"}
        for row, number in enumerate(listed)
    ]
    (print_json if as_json else show_rows)(truth)
    total = len(senders) * packets * receivers * days
    say(f"Wrote {counted(total, 'packet')} from {counted(len(senders), 'transmitter')} to {out}")


def _recording_paths(out: Path, receivers: range, days: range) -> dict[tuple[int, int], Path]:
    options.check_output(out)
    if out.suffix.lower() in _SIGMF_SUFFIXES:
        if len(receivers) * len(days) > 1:
            raise UsageError("one recording holds one receiver and one day; name a folder or an .npz file")
        return {(receivers[0], days[0]): out}
    if out.suffix and not out.is_dir():
        raise UsageError(f"{out}: name an .npz file, a .sigmf-meta file, or a folder with no suffix")
    if len(receivers) * len(days) > 10_000:
        raise UsageError("one run writes at most 10,000 recordings")
    return {(rx, day): out / f"rx{rx:02d}-day{day:02d}.sigmf-meta" for rx in receivers for day in days}


def _refuse_to_replace(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise UsageError(f"{path} exists; choose another name, or pass --overwrite")
