"""A registry's settings and devices at one moment. Each change makes a new roster."""

from __future__ import annotations

import secrets
import time
import unicodedata
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from emitprint.errors import EmitprintError, UsageError
from emitprint.recipes import DEFAULT_RECIPE
from emitprint.recipes.recipe import DEFAULT_FRR
from emitprint.signals.front_end import Tuning

LONGEST_NAME = 200


@dataclass(frozen=True)
class Device:
    name: str
    confirmed: bool = True
    discovered: bool = False
    # Random, so that sightings of a device that was undone never attach to a later one.
    key: int = field(default_factory=lambda: secrets.randbits(62))
    absorbed: tuple[int, ...] = ()  # keys of the devices merged into this one
    created: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Roster:
    devices: tuple[Device, ...] = ()  # a device's position is its label in the fitted recipe
    recipe: str = DEFAULT_RECIPE
    frr: float = DEFAULT_FRR
    signal: str | None = None
    equalised: bool = False
    working: Tuning | None = None
    own_model: bool = False  # the model was trained on this registry's frames
    discoveries: int = 0  # numbers the names of discovered devices
    owners: dict[str, list[int]] = field(default_factory=dict)  # claimed address: labels

    @property
    def names(self) -> list[str]:
        return [device.name for device in self.devices]

    def labels_by_key(self) -> dict[int, int]:
        return {
            key: label for label, device in enumerate(self.devices) for key in (device.key, *device.absorbed)
        }

    def find(self, name: str) -> Device:
        wanted = tidy_name(name)
        for device in self.devices:
            if device.name == wanted:
                return device
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(wanted, self.names, 1))
        raise EmitprintError(f"there is no device {name!r}{hint}")

    def free_name(self, name: str) -> str:
        if tidy_name(name) in self.names:
            raise EmitprintError(f"there is already a device {name!r}; use merge to join two devices")
        return tidy_name(name)

    def numbered_names(self, stem: str, first: int, count: int) -> list[str]:
        taken = set(self.names)
        candidates = (f"{stem}-{number}" for number in range(first, first + count + len(taken)))
        return [name for name in candidates if name not in taken][:count]

    def with_device(self, changed: Device) -> Roster:
        return replace(
            self, devices=tuple(changed if old.key == changed.key else old for old in self.devices)
        )


def tidy_name(name: str) -> str:
    """A name without outer spaces, and with accents composed, as macOS folder names are not."""
    tidy = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(tidy) <= LONGEST_NAME or any(
        unicodedata.category(letter) in ("Cc", "Cs") for letter in tidy
    ):
        raise UsageError(
            f"{name[:LONGEST_NAME]!r} cannot name a device: use 1 to {LONGEST_NAME} printable characters"
        )
    return tidy
