from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from emitprint.cli import monitoring, options
from emitprint.cli.app import command
from emitprint.cli.messages import say
from emitprint.errors import InputError, UsageError

DEFAULT_PORT = 8433


@command
def serve(
    registry: options.RegistryPath,
    source: Annotated[str | None, Option("--source", metavar="SOURCE", help=monitoring.SOURCES)] = None,
    host: Annotated[str, Option("--host", metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    token_file: Annotated[
        Path | None,
        Option("--token-file", metavar="FILE", help="A lasting token; the file is created if it is missing."),
    ] = None,
    no_token: Annotated[bool, Option("--no-token", help="Let in every user of this computer.")] = False,
    allow_host: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="Another name of this server.")
    ] = None,
    certificate: Annotated[
        Path | None,
        Option(
            "--certificate", metavar="FILE", exists=True, help="Serve HTTPS: a PEM certificate and its key."
        ),
    ] = None,
    max_upload: Annotated[
        int, Option("--max-upload", metavar="MIB", min=1, help="The largest upload.")
    ] = 256,
    rate: options.Rate = None,
    freq: options.Freq = None,
    gain: monitoring.Gain = None,
    format: options.Format = None,
    receiver: options.Receiver = None,
    signal: options.Signal = None,
    discover: monitoring.Discover = True,
    webhook: monitoring.Webhook = None,
    mqtt: monitoring.Mqtt = None,
) -> None:
    """Serve the dashboard and the HTTP interface.

    The token is new for each run, unless --token-file or the variable EMITPRINT_TOKEN gives one.
    """
    from emitprint.monitor import Monitor, Watch
    from emitprint.monitor.outlets import open_outlets
    from emitprint.registry import Registry
    from emitprint.server.guard import Access, new_token, token_in
    from emitprint.server.running import Server
    from emitprint.server.station import Station

    if source is None and any(option is not None for option in (rate, freq, gain, format, receiver, signal)):
        raise UsageError("--rate, --freq, --gain, --format, --receiver and --signal describe a --source")
    if no_token and token_file:
        raise UsageError("give either --token-file or --no-token")
    if not registry.parent.is_dir():
        raise InputError(registry, "its folder does not exist")
    own_token = token_in(token_file) if token_file else os.environ.get("EMITPRINT_TOKEN", "").strip() or None
    token = None if no_token else new_token() if own_token is None else own_token
    access = Access(token, [host, *(allow_host or ())], max_upload << 20)

    with (
        ExitStack() as signals,
        Registry(registry) as site,
        open_outlets(webhook, mqtt) as outlets,
        Monitor(site, on_event=[*outlets, monitoring.say_event], discover=discover) as monitor,
    ):
        watch = None
        if source is not None:
            watch = Watch(
                monitor,
                source,
                rate=rate,
                freq=freq,
                format=format,
                gain=gain,
                signal=signal,
                receiver=receiver,
            )
        server = Server(Station(monitor, access, watch), host, port, certificate)
        signals.enter_context(monitoring.ending_on_signal(monitor.hurry, server.stop))
        say(f"Serving {registry}; Ctrl-C stops. The dashboard is at:")
        # A lasting token must not settle in a service's log.
        typer.echo(server.url if own_token and not sys.stdout.isatty() else server.login_link)
        server.serve_until_stopped()
