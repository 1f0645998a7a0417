"""From what the user asks for to a list of runs, each with its recipes."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from emitprint.bench.protocol import Entry, Files, Protocol, built_in, changed, read_protocols
from emitprint.bench.splits import Locate, Split, draw_split
from emitprint.errors import EmitprintError, InputError, UsageError
from emitprint.recipes import all_recipes, find_recipe
from emitprint.specs import spec_name, with_options
from emitprint.workers import held_messages

log = logging.getLogger(__name__)

SIMULATED_BY_DEFAULT = ("RX6-6_TX3-3", "vq-wisig")
QUICK_FILES = {"packets": 20, "options": {"encoder": "tiny", "epochs": 20}}


@dataclass(frozen=True)
class Request:
    protocols: Sequence[str] = ()  # names, families, patterns, "all" or TOML files
    data: Path | None = None
    simulate: bool = False
    pair: tuple[Path, Path] | None = None  # labelled input to enrol, and to test on
    quick: bool = False
    recipes: Sequence[str] = ()
    splits: Sequence[int] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # replace the protocols' own
    options: Mapping[str, Any] = field(default_factory=dict)  # for each recipe that has them


@dataclass(frozen=True, eq=False)
class Run:
    family: str
    protocol: Protocol  # with every change applied
    number: int  # of the split
    point: int | float | None  # of the sweep
    split: Split
    recipes: dict[str, str]  # each as it was named: its spec with the run's options
    altered: bool  # whether it is no longer the protocol that its file describes

    @property
    def name(self) -> str:
        sweep = self.protocol.sweep
        point = f"/{sweep.setting}={self.point:g}" if sweep and self.point is not None else ""
        return f"{self.protocol.name}{point}/split{self.number}"


class _AbsentError(InputError):
    pass


def chosen_entries(request: Request) -> list[Entry]:
    known, chosen = built_in(), list[Entry]()
    if request.pair:
        enroll, test = (str(path.absolute()) for path in request.pair)
        chosen.append(Entry("files", Files(name="files", enroll=enroll, test=test), QUICK_FILES))
    unnamed = () if request.pair else SIMULATED_BY_DEFAULT if request.simulate else ("all",)
    for wanted in request.protocols or unnamed:
        found = read_protocols(Path(wanted)) if wanted.lower().endswith(".toml") else _named(known, wanted)
        chosen += [entry for entry in found if entry not in chosen]
    names = [entry.protocol.name for entry in chosen]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two protocols are named {repeated[0]!r}")
    return chosen


def plan(request: Request) -> list[Run]:
    """A protocol that its data cannot serve is logged as an error and left out."""
    if request.simulate == bool(request.data or request.pair):
        raise UsageError("give one of --data FOLDER, --simulate, or --enroll with --test; --list shows more")
    if request.data and not request.data.exists():
        raise InputError(request.data, "there is no such file or folder")
    entries = chosen_entries(request)
    _check_overrides(request, entries)
    locate = None if request.simulate else partial(_locate, request, {})
    runs: list[Run] = []
    with held_messages() as messages:  # so that what is wrong with a file is said once, not for each run
        for entry in entries:
            try:
                runs += list(_runs(entry, request, locate))
            except UsageError:
                raise
            except EmitprintError as error:
                absent = isinstance(error, _AbsentError) and not request.protocols and not request.pair
                log.log(logging.WARNING if absent else logging.ERROR, "%s: left out: %s", entry.family, error)
    for level, message in messages:
        log.log(level, "%s", message)
    if not runs:
        raise EmitprintError("there is nothing to run")
    return runs


def _named(entries: Sequence[Entry], wanted: str) -> list[Entry]:
    pattern = "*" if wanted.lower() == "all" else wanted.lower()
    found = [entry for entry in entries if fnmatchcase(entry.protocol.name.lower(), pattern)]
    found = found or [entry for entry in entries if fnmatchcase(entry.family.lower(), pattern)]
    if not found:
        raise UsageError(f"there is no protocol {wanted!r}; --list shows them")
    return found


def _check_overrides(request: Request, entries: Sequence[Entry]) -> None:
    for setting in request.settings:
        if not any(setting in entry.protocol.__struct_fields__ for entry in entries):
            raise UsageError(f"none of these protocols has the setting {setting!r}")
    for option in request.options:
        if not _is_offered(option, request.recipes or all_recipes()):
            raise UsageError(f"none of these recipes has the option {option!r}")
    if min(request.splits, default=1) < 1:
        raise UsageError("splits are numbered from 1")


def _runs(entry: Entry, request: Request, locate: Locate | None) -> Iterator[Run]:
    protocol = changed(entry.protocol, entry.quick) if request.quick else entry.protocol
    fields = protocol.__struct_fields__
    settings = {name: value for name, value in request.settings.items() if name in fields}
    protocol = changed(changed(protocol, settings), {"options": dict(request.options)})
    for option in protocol.options:
        if not _is_offered(option, chain(request.recipes, protocol.recipes, all_recipes())):
            raise UsageError(f"{protocol.name}: no recipe has the option {option!r}")
    sweep = protocol.sweep
    points: Sequence[int | float | None] = sweep.values if sweep else [None]
    if sweep and sweep.setting in settings:
        points = [getattr(protocol, sweep.setting)]
    recipes = [tidy_spec(recipe) for recipe in request.recipes or protocol.recipes or all_recipes()]
    if sweep and sweep.setting not in fields:
        recipes = [recipe for recipe in recipes if sweep.setting in _options_of(recipe)]
        if not recipes:
            log.warning("%s: left out: no recipe has the option %s", protocol.name, sweep.setting)
            return
    for point in dict.fromkeys(points):
        step = {sweep.setting: point} if sweep else {}
        own = changed(protocol, step if step.keys() <= set(fields) else {"options": step})
        specs = {recipe: _with_run_options(recipe, own.options) for recipe in recipes}
        for number in dict.fromkeys(request.splits or range(1, own.splits + 1)):
            split = draw_split(own, number, locate)
            yield Run(entry.family, own, number, point, split, specs, protocol != entry.protocol)


def _is_offered(option: str, recipes: Iterable[str]) -> bool:
    return any(option in _options_of(recipe) for recipe in recipes)


def _options_of(recipe: str) -> set[str]:
    return {option.name for option in dataclasses.fields(find_recipe(recipe)[0].Options)}


def tidy_spec(recipe: str) -> str:
    """So that `VQ` and `vq` are one row of the report."""
    _, colon, options = recipe.partition(":")
    return f"{spec_name(recipe)}{colon}{options.strip()}"


def _with_run_options(recipe: str, options: Mapping[str, Any]) -> str:
    """The recipe's spec with every option written out. What its own spec says outranks `options`."""
    offered = {name: value for name, value in options.items() if name in _options_of(recipe)}
    name, own = spec_name(recipe), recipe.partition(":")[2]
    spec = f"{with_options(name, **offered)}{',' if offered else ':'}{own}"
    return with_options(name, **dataclasses.asdict(find_recipe(spec)[1]))


def _locate(request: Request, found: dict[str, Path], name: str) -> Path:
    """A file that a protocol names: at that path from the data folder, or by its last part anywhere below."""
    data = request.data or Path()
    if not (data / name).exists():
        name = name.replace("\\", "/")  # the protocol may have been written on Windows
    if request.protocols and data.is_file() and data.suffix.lower() == Path(name).suffix.lower():
        return data.absolute()  # the user has paired the two, whatever the file is called
    if name not in found:
        if (data / name).exists() or Path(name).is_absolute():
            paths = [data / name] if (data / name).exists() else []
        else:
            paths = _ending_like(name, [data, *data.rglob("*")])
        if not paths:
            raise _AbsentError(data / name, "there is no such file")
        if len(paths) > 1:
            raise InputError(data, f"holds both {paths[0]} and {paths[1]}; give --data the folder of one")
        found[name] = paths[0].absolute()
    return found[name]


def _ending_like(name: str, paths: Iterable[Path]) -> list[Path]:
    """Those with all of `name`'s parts at their end, in any letter case; else those with its last."""
    parts = Path(name.lower()).parts
    named = sorted(path for path in paths if (path.name.lower(),) == parts[-1:])
    return [path for path in named if Path(str(path).lower()).parts[-len(parts) :] == parts] or named
