"""Radios, flowgraphs, pipes and replayed files as recordings whose blocks keep coming."""

from emitprint.io.live.opening import open_live
from emitprint.io.live.stream import LiveRecording, Patience, SourceEvent

__all__ = ["LiveRecording", "Patience", "SourceEvent", "open_live"]
