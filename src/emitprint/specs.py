"""Choices written as `name:key=value,key=value`, such as `lora:sf=7` or `vq:size=paper,osrwc=false`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, TypeVar

import msgspec

from emitprint.errors import UsageError

OptionsT = TypeVar("OptionsT")


@dataclasses.dataclass(frozen=True)
class NoOptions:
    """The options of something that has none."""


def spec_name(spec: str) -> str:
    return spec.partition(":")[0].strip().lower()


def look_up(spec: str, table: Mapping[str, str], kind: str) -> Any:
    """Import the class that `table` lists, as `module:Class`, under the name in `spec`."""
    name = spec_name(spec)
    if name not in table:
        raise UsageError(f"there is no {kind} {name!r}; choose from {', '.join(table)}")
    return resolve_name(table[name])


def spec_pairs(spec: str) -> dict[str, str]:
    """The options in `spec`, as text. Of a repeated key the last value holds, and a bare key is true."""
    pairs = (pair.partition("=") for pair in spec.partition(":")[2].split(",") if pair.strip())
    return {
        key.strip().lower().replace("-", "_"): value.strip() if equals else "true"
        for key, equals, value in pairs
    }


def spec_options(spec: str, options_type: type[OptionsT]) -> OptionsT:
    """Fill the dataclass `options_type` from `spec`."""
    given = spec_pairs(spec)
    types = {field.name: field.type for field in msgspec.inspect.type_info(options_type).fields}  # type: ignore[attr-defined]
    if stray := sorted(given.keys() - types.keys()):
        offer = f"its options are {', '.join(types)}" if types else "it has no options"
        raise UsageError(f"{spec_name(spec)} has no option {stray[0]!r}; {offer}")
    for key, value in given.items():
        choices = getattr(types[key], "values", ())
        given[key] = next((word for word in choices if str(word).lower() == value.lower()), value)
    spelt = {key: _choices(options_type).get((key, value.lower()), value) for key, value in given.items()}  # type: ignore[arg-type]
    try:
        return msgspec.convert(spelt, options_type, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{spec}: {error}") from error


@cache
def _choices(options_type: type) -> dict[tuple[str, str], object]:
    """The values of each `Literal` option, by its name and their lower case."""
    info: Any = msgspec.inspect.type_info(options_type)
    return {
        (field.name, str(value).lower()): value
        for field in info.fields
        for value in getattr(field.type, "values", ())
    }


def with_options(spec: str, /, **options: object) -> str:
    """Append to `spec` those `options` that are not None."""
    name, _, existing = spec.partition(":")
    added = [f"{key}={value}" for key, value in options.items() if value is not None]
    return f"{name}:{','.join(filter(None, [existing, *added]))}".rstrip(":")
