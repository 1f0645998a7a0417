"""One SQLite file of devices, their frames, fitted state, unknown bursts, sightings and history."""

from emitprint.registry.registry import Registry

__all__ = ["Registry"]
