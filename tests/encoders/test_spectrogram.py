import numpy as np
import pytest
from scipy.signal import stft

from emitprint.encoders.spectrogram import spectrogram
from emitprint.signals.dsp import unit_power


def noise(width):
    return np.random.default_rng(0).normal(size=(2, width, 2)) @ [1, 1j]


@pytest.mark.parametrize(("width", "shape"), [(8192, (102, 62)), (256, (42, 24)), (24, (16, 2))])
def test_shapes(width, shape):
    assert spectrogram(noise(width)).shape == (2, *shape)


def test_it_is_the_log_ratio_of_successive_spectra():
    iq = noise(8192)
    *_, spectra = stft(iq, window="boxcar", nperseg=256, return_onesided=False, boundary=None, padded=False)
    central = np.fft.fftshift(spectra, axes=1)[:, 77:179]
    expected = np.log10(np.abs(central[..., 1:] / central[..., :-1]) ** 2)
    np.testing.assert_allclose(spectrogram(iq), expected, atol=1e-3)


def test_an_echo_cancels():
    iq = noise(8192)
    assert np.median(np.abs(spectrogram(3j * iq + 2 * np.roll(iq, 1, axis=1)) - spectrogram(iq))) < 0.05


def test_unit_power_matches_the_check_value_and_keeps_silence():
    iq = np.array([[1, 1j, -1 + 2j, 3 - 1j], [0, 0, 0, 0]])
    np.testing.assert_allclose(unit_power(iq), 0.485071 * iq, atol=1e-5)
    np.testing.assert_allclose(unit_power(1e-9 * iq), 0.485071 * iq, atol=1e-5)
