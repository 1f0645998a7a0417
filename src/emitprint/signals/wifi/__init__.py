"""The front end for 802.11a/g/n OFDM in 20 MHz channels."""

from emitprint.signals.wifi.front_end import WifiFrontEnd

__all__ = ["WifiFrontEnd"]
