"""Open-world RF fingerprinting from raw IQ.

>>> import emitprint
>>> with emitprint.Registry("site.db") as registry:
...     registry.enroll(emitprint.load("captures/enroll"))
...     verdicts = registry.identify(emitprint.load("captures/today"))
...     new_devices = registry.discover()
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emitprint.errors import EmitprintError, InputError, UsageError

if TYPE_CHECKING:
    from emitprint.identifier import Identifier
    from emitprint.inputs import Inputs, load
    from emitprint.io.frames import Frames
    from emitprint.judging.verdicts import Verdict, Verdicts
    from emitprint.pretraining import train
    from emitprint.registry import Registry

__version__ = "0.2.0"
__all__ = [
    "EmitprintError",
    "Frames",
    "Identifier",
    "InputError",
    "Inputs",
    "Registry",
    "UsageError",
    "Verdict",
    "Verdicts",
    "load",
    "train",
]

# Imported on first use, so that the command line starts without NumPy or scikit-learn.
_HOMES = {
    "Frames": "io.frames",
    "Identifier": "identifier",
    "Inputs": "inputs",
    "Registry": "registry",
    "Verdict": "judging.verdicts",
    "Verdicts": "judging.verdicts",
    "load": "inputs",
    "train": "pretraining",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
