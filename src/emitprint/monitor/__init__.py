"""Watching a live source: verdicts as bursts end, events for the operator, discovery in the background."""

from emitprint.monitor.events import Event
from emitprint.monitor.monitor import Monitor
from emitprint.monitor.watch import Watch

__all__ = ["Event", "Monitor", "Watch"]
