from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from emitprint.cli import options
from emitprint.cli.app import command
from emitprint.cli.messages import say
from emitprint.cli.output import print_json, show_rows
from emitprint.cli.spreading import Cluster, Jobs
from emitprint.errors import UsageError

if TYPE_CHECKING:
    from emitprint.bench.protocol import Entry
    from emitprint.bench.summary import Section

_ARCHITECTURES = {"tiny": "encoder", "resnet1d": "encoder", "small": "size", "paper": "size"}


@command
def bench(
    protocols: Annotated[
        list[str] | None,
        Argument(metavar="[PROTOCOL]...", help="Names from --list, families, patterns, all, or TOML files."),
    ] = None,
    data: Annotated[Path | None, Option(metavar="FOLDER", help="Where the real data sets lie.")] = None,
    simulate: Annotated[bool, Option("--simulate", help="Run on a simulation of the same shape.")] = False,
    enroll: Annotated[
        Path | None, Option(metavar="INPUT", help="Labelled input of your own to enrol.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="INPUT", help="Labelled input to score it on.")] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer splits, packets and epochs.")] = False,
    list_: Annotated[bool, Option("--list", help="Show the protocols, and run nothing.")] = False,
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this recipe, with any options. Repeatable.")
    ] = None,
    split: Annotated[list[int] | None, Option(metavar="N", help="Only this split. Repeatable.")] = None,
    architecture: Annotated[
        str | None, Option(metavar="NAME", help="tiny or resnet1d, or small or paper, where a recipe has it.")
    ] = None,
    dimensions: Annotated[int | None, Option(metavar="N", help="The size of the embedding.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="The most epochs to train.")] = None,
    packets: Annotated[int | None, Option(metavar="N", help="Packets a cell.")] = None,
    draw: Annotated[str | None, Option(metavar="head|random", help="Which of a cell's packets.")] = None,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any other setting of the protocol. Repeatable."),
    ] = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="For results and the report.")] = Path(
        "bench-results"
    ),
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare recipes on published protocols or your data.

    Finished runs are not run again. Try: emitprint bench --simulate --quick
    """
    from emitprint.bench.plan import Request, chosen_entries, plan
    from emitprint.bench.report import write_report
    from emitprint.bench.runner import run_bench
    from emitprint.workers import Workers

    if list_:
        rows = [_described(entry) for entry in chosen_entries(Request(protocols or ()))]
        return print_json(rows) if as_json else show_rows(rows)
    if (enroll is None) != (test is None):
        raise UsageError("--enroll and --test go together")
    architecture = architecture and architecture.lower()
    if architecture not in (None, *_ARCHITECTURES):
        raise UsageError(f"the architecture is one of {', '.join(_ARCHITECTURES)}, not {architecture!r}")
    network = {_ARCHITECTURES[architecture]: architecture} if architecture else {}
    request = Request(
        protocols or (),
        data,
        simulate,
        (enroll, test) if enroll and test else None,
        quick,
        recipe or (),
        split or (),
        settings=dict(map(_setting, set_ or ())) | _given(packets=packets, draw=draw),
        options=network | _given(dimensions=dimensions, epochs=epochs),
    )
    runs = plan(request)
    with Workers(jobs, cluster) as workers:
        attempts = run_bench(runs, out, workers)
    sections = write_report(attempts, out)
    if as_json:
        return print_json(attempt.result for attempt in attempts if attempt.result)
    for section in sections:
        _show(section)
    return None


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _setting(text: str) -> tuple[str, Any]:
    """A list or table is written as in TOML. Other text is converted by the setting that it goes to."""
    import tomllib

    from emitprint.bench.protocol import setting_name

    name, equals, value = (part.strip() for part in text.partition("="))
    if equals and not value.startswith(("[", "{")):
        return setting_name(name), value
    try:
        return setting_name(name), tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        examples = "unseen=3 or simulation={snr_db=15}"
        raise UsageError(f"--set takes KEY=VALUE, such as {examples}, not {text[:100]!r}") from error


def _described(entry: Entry) -> dict[str, Any]:
    protocol = entry.protocol
    files = [getattr(protocol, name) for name in protocol.__struct_fields__ if name.endswith("file")]
    return {
        "protocol": protocol.name,
        "family": entry.family,
        "runs": protocol.splits * (len(protocol.sweep.values) if protocol.sweep else 1),
        "about": protocol.about or None,
        "files": ", ".join(files) or None,
    }


def _show(section: Section) -> None:
    from emitprint.bench.report import notes, tables

    say("")
    say(f"{section.title}. {' '.join(notes(section))}")
    for table in list(tables(section))[: 1 + any(result.discovery for result in section.results)]:
        show_rows([dict(zip(table.columns, row, strict=True)) for row in table.rows])
