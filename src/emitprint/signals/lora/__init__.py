"""LoRa packets of any spreading factor and bandwidth, anywhere in the recorded band."""

from emitprint.signals.lora.front_end import LoraFrontEnd

__all__ = ["LoraFrontEnd"]
