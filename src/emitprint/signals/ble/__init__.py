"""Bluetooth Low Energy advertising packets on the 1M physical layer."""

from emitprint.signals.ble.front_end import BleFrontEnd

__all__ = ["BleFrontEnd"]
