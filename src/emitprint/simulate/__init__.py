"""Synthetic radios with known flaws. `Site` is the way in; docs/simulator.md describes the model."""

from emitprint.simulate.hardware import Spread
from emitprint.simulate.recording import SimulatedRecording
from emitprint.simulate.site import Site

__all__ = ["SimulatedRecording", "Site", "Spread"]
