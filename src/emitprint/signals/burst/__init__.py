"""The generic front end: samples to pulses, pulses to tracks, tracks to frames."""

from emitprint.signals.burst.front_end import BurstFrontEnd

__all__ = ["BurstFrontEnd"]
