from __future__ import annotations

from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from emitprint.cli import monitoring, options
from emitprint.cli.app import command
from emitprint.cli.columns import VERDICT_COLUMNS
from emitprint.cli.messages import counted, say, tally
from emitprint.cli.output import Table, print_json

if TYPE_CHECKING:
    from emitprint.judging.verdicts import Verdicts
    from emitprint.monitor import Event

_COLUMNS = {
    "heard": lambda verdict: f"{datetime.fromtimestamp(verdict.timestamp):%Y-%m-%d %H:%M:%S.%f}"[:-3],
    **{name: cell for name, cell in VERDICT_COLUMNS.items() if name not in ("source", "index", "time")},
}


@command
def watch(
    registry: options.RegistryPath,
    source: Annotated[str, Argument(metavar="SOURCE", help=monitoring.SOURCES)],
    rate: options.Rate = None,
    freq: options.Freq = None,
    gain: monitoring.Gain = None,
    format: options.Format = None,
    duration: Annotated[
        float | None, Option("--duration", metavar="SECONDS", help="Stop after this much signal.")
    ] = None,
    discover: monitoring.Discover = True,
    webhook: monitoring.Webhook = None,
    mqtt: monitoring.Mqtt = None,
    receiver: options.Receiver = None,
    signal: options.Signal = None,
    as_json: options.AsJson = False,
) -> None:
    """Identify live, and report strangers and spoofers."""
    from emitprint.monitor import Monitor, Watch
    from emitprint.monitor.outlets import open_outlets
    from emitprint.units import format_hertz

    table = Table(_COLUMNS)
    seen: Counter[str] = Counter()

    def show(verdicts: Verdicts) -> None:
        (print_json if as_json else table.print)(verdicts)
        seen.update(verdicts.verdict)

    def show_event(event: Event) -> None:
        with suppress(BrokenPipeError):  # the next verdict will end the command
            print_json([event]) if as_json else monitoring.say_event(event)

    with ExitStack() as signals, options.existing_registry(registry, receiver) as site:
        site.judge()
        with (
            open_outlets(webhook, mqtt) as outlets,
            Monitor(site, on_verdicts=[show], on_event=[*outlets, show_event], discover=discover) as monitor,
        ):
            live = Watch(
                monitor,
                source,
                rate=rate,
                freq=freq,
                format=format,
                gain=gain,
                signal=signal,
                receiver=receiver,
                duration=duration,
            )
            signals.enter_context(monitoring.ending_on_signal(monitor.hurry, live.stop))
            status = live.status()
            tuning = "" if status.frequency is None else f" on {format_hertz(status.frequency)}"
            say(f"Watching {source} at {format_hertz(status.sample_rate, 'S/s')}{tuning}; Ctrl-C stops")
            status = live.run()
    dropped = counted(status.dropped_blocks, "block")
    say(f"{status.seconds:,.1f} s of signal, {tally(seen)}; {dropped} dropped")
