"""Mode S replies and ADS-B squitters on 1090 MHz."""

from emitprint.signals.adsb.front_end import AdsbFrontEnd

__all__ = ["AdsbFrontEnd"]
