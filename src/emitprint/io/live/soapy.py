"""Any radio that has a SoapySDR driver."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from emitprint.errors import InputError
from emitprint.io.choices import Choices, require_rate
from emitprint.io.datatypes import CF32
from emitprint.io.live.link import Link, LinkDownError, Piece

_BUFFER_SAMPLES = 1 << 16


class SoapyLink(Link):
    def __init__(self, spec: str, choices: Choices, gain: float | None) -> None:
        try:
            import SoapySDR
        except ImportError as error:
            raise InputError(
                spec,
                "needs SoapySDR's Python bindings, a system package (python3-soapysdr); "
                "a virtual environment sees them if it is made with --system-site-packages",
            ) from error
        self._soapy = SoapySDR
        self._spec, self._choices, self._gain = spec, choices, gain
        self.format = CF32.name
        self.sample_rate = math.nan  # until the radio has said
        self._device: Any = None
        self._stream: Any = None
        self._buffer = np.empty(_BUFFER_SAMPLES, np.complex64)

    def open(self) -> None:
        try:
            self._device = self._soapy.Device(self._spec.partition(":")[2].removeprefix("//"))
            self._tune()
            channel = self._choices.channel or 0
            self._stream = self._device.setupStream(self._soapy.SOAPY_SDR_RX, "CF32", [channel])
            # A stream that is not active only times out, so this must not go unchecked.
            if (code := self._device.activateStream(self._stream)) < 0:
                raise LinkDownError(f"the stream did not start ({self._soapy.errToStr(code)})")
        except (RuntimeError, ValueError) as error:
            raise LinkDownError(str(error)) from error
        self._ended_abruptly = False

    def _tune(self) -> None:
        device, choices = self._device, self._choices
        receiver = (self._soapy.SOAPY_SDR_RX, choices.channel or 0)
        # A radio that was plugged in again has forgotten the tuning that it had at first.
        is_first = math.isnan(self.sample_rate)
        rate = choices.sample_rate if is_first else self.sample_rate
        frequency = choices.frequency if is_first else self.frequency
        if rate is not None:
            device.setSampleRate(*receiver, rate)
        if frequency is not None:
            device.setFrequency(*receiver, frequency)
        if self._gain is not None:
            if device.hasGainMode(*receiver):
                device.setGainMode(*receiver, False)
            device.setGain(*receiver, self._gain)
        # Drivers round what they are asked for, so the radio's own word counts.
        actual = device.getSampleRate(*receiver)
        if is_first:
            self.sample_rate = require_rate(self._spec, actual or None, rate)
            self.frequency = device.getFrequency(*receiver) or frequency
        elif actual and not math.isclose(actual, self.sample_rate, rel_tol=1e-6):
            raise LinkDownError(f"the radio came back at {actual:g} S/s, not {self.sample_rate:g}")

    def read(self, timeout: float) -> Piece | None:
        try:
            result = self._device.readStream(
                self._stream, [self._buffer], len(self._buffer), timeoutUs=round(timeout * 1e6)
            )
        except RuntimeError as error:
            raise LinkDownError(str(error)) from error
        if result.ret == self._soapy.SOAPY_SDR_TIMEOUT:
            return None
        if result.ret in (self._soapy.SOAPY_SDR_OVERFLOW, self._soapy.SOAPY_SDR_CORRUPTION):
            return Piece(self._buffer[:0], after_gap=True)
        if result.ret < 0:
            raise LinkDownError(f"the stream failed ({self._soapy.errToStr(result.ret)})")
        after_gap = self._ended_abruptly
        self._ended_abruptly = bool(result.flags & self._soapy.SOAPY_SDR_END_ABRUPT)
        return Piece(self._buffer[: result.ret].copy(), after_gap)

    def close(self) -> None:
        device, stream, self._device, self._stream = self._device, self._stream, None, None
        if stream is not None:
            with suppress(RuntimeError):  # the radio may be gone
                device.deactivateStream(stream)
                device.closeStream(stream)
        if device is not None:
            with suppress(RuntimeError):
                device.close()
