"""Protocols, and the TOML files that hold them."""

from __future__ import annotations

import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from emitprint.errors import UsageError
from emitprint.recipes.recipe import DEFAULT_FRR, DEFAULT_SEED

LARGEST_FILE = 1 << 20
_CHOICES = ("kind", "draw", "setting")

Count = Annotated[int, Meta(ge=1, le=100_000)]
Spare = Annotated[int, Meta(ge=0, le=100_000)]
Seed = Annotated[int, Meta(ge=0, le=2**32)]
Decibels = Annotated[float, Meta(ge=-60, le=150)]
Draw = Literal["head", "random"]
Value = bool | int | float | str


class Sweep(Struct, frozen=True, forbid_unknown_fields=True):
    setting: str  # one of the protocol's, else an option of the recipes
    values: Annotated[tuple[int | float, ...], Meta(min_length=1, max_length=100)]


class Simulation(Struct, frozen=True, forbid_unknown_fields=True):
    """What stands in for the real files."""

    seed: Seed = 0
    snr_db: Decibels = 25.0
    spread: Annotated[float, Meta(ge=0, le=10)] = 1.0


class Published(Struct, frozen=True, forbid_unknown_fields=True):
    recipe: str
    figures: dict[str, float]
    at: int | float | None = None  # the point of the sweep


class Common(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    about: str = ""
    splits: Annotated[int, Meta(ge=1, le=100)] = 1
    seed: Seed = DEFAULT_SEED
    frr: Annotated[float, Meta(gt=0, lt=1)] = DEFAULT_FRR
    recipes: tuple[str, ...] = ()  # none stands for all
    options: dict[str, Value] = {}  # for each recipe that has them
    sweep: Sweep | None = None
    simulation: Simulation = Simulation()
    published: tuple[Published, ...] = ()


class Shift(Common, frozen=True, kw_only=True, tag="shift"):
    """Enrol on some of WiSig's receivers and one day; test on the other receivers, and on another day."""

    file: str
    source_day: str
    shifted_day: str
    # Each pool is worked out from the file: give its size, or the names that it is expected to hold.
    receivers: Count | tuple[str, ...]
    transmitters: Count | tuple[str, ...]
    least_packets: Count
    packets: Count
    draw: Draw
    source_receivers: Count
    known: Count
    unknown: Count
    transmitter_seed: Seed
    receiver_seed: Seed


class Discovery(Common, frozen=True, kw_only=True):
    """Pretrain, enrol, reject, discover, and test again on packets that were held out."""

    pretrained: Count
    pretraining_packets: Count
    enrolled: Count
    enrolled_packets: tuple[Count, Count, Spare]  # to enrol, to test, held out (0: the test's serve again)
    unseen: Count
    unseen_packets: tuple[Count, Count]  # to test and discover, held out
    withheld: Spare = 0  # at most this many further strangers are met only after discovery
    snr_db: Decibels | None = None  # of noise added to all but the pretraining and enrolment packets


class LoraDiscovery(Discovery, frozen=True, kw_only=True, tag="lora"):
    pretraining_file: str
    enrolled_file: str
    unseen_file: str


class WisigDiscovery(Discovery, frozen=True, kw_only=True, tag="wisig"):
    file: str
    day: str
    pretraining_days: Annotated[tuple[str, ...], Meta(min_length=1)]
    shifted_day: str
    equalised: bool = False


class Files(Common, frozen=True, kw_only=True, tag="files"):
    """Enrol one labelled input and test on another, whose other labels are the strangers."""

    enroll: str
    test: str
    signal: str | None = None
    packets: Count | None = None  # at most, of each device on each receiver and day
    draw: Draw = "head"


Protocol = Shift | LoraDiscovery | WisigDiscovery | Files


@dataclass(frozen=True)
class Entry:
    """A protocol as its file gives it."""

    family: str  # the file's name
    protocol: Protocol
    quick: dict[str, Any]  # the settings that --quick replaces


class _File(Struct, forbid_unknown_fields=True):
    protocol: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    defaults: dict[str, Any] = {}


def built_in() -> list[Entry]:
    folder = files(__package__) / "protocols"
    return [
        entry
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        for entry in _entries(file.name, file)
    ]


def read_protocols(path: Path) -> list[Entry]:
    if not path.is_file() or path.stat().st_size > LARGEST_FILE:
        raise UsageError(f"{path}: a protocol must be a TOML file of at most {LARGEST_FILE >> 20} MiB")
    return _entries(str(path), path)


def changed(protocol: Protocol, settings: Mapping[str, Any]) -> Protocol:
    """`protocol` with `settings` in place of its own. Tables are merged."""
    return _checked(protocol.name, _merged(msgspec.to_builtins(protocol), _folded(settings)))


def setting_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def _entries(source: str, path: Traversable) -> list[Entry]:
    try:
        file = msgspec.convert(_folded(tomllib.loads(path.read_text("utf-8-sig"))), _File)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{source}: not a protocol file in UTF-8 TOML: {error}") from error
    entries = []
    for table in (_merged(file.defaults, own) for own in file.protocol):
        quick = table.pop("quick", {})
        if not isinstance(quick, dict):
            raise UsageError(f"{source}: `quick` must be a table of settings")
        entries.append(Entry(Path(source).stem, _checked(source, table), quick))
    return entries


def _checked(source: str, table: Mapping[str, Any]) -> Protocol:
    try:
        return msgspec.convert(table, Protocol, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {error}") from error


def _folded(value: Any, key: str = "") -> Any:
    """`value` with its keys, and its words that name a choice, as the structs spell them."""
    if isinstance(value, Mapping):
        names = [setting_name(name) for name in value]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UsageError(f"`{repeated[0]}` is given twice")
        return {name: _folded(own, name) for name, own in zip(names, value.values(), strict=True)}
    if isinstance(value, list):
        return [_folded(item, key) for item in value]
    return setting_name(value) if isinstance(value, str) and key in _CHOICES else value


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)}
    return {**under, **over, **{key: _merged(under[key], over[key]) for key in both}}
