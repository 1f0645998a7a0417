import numpy as np
import pytest
from made_bursts import noise, tone

from emitprint.io.frames import Frames
from emitprint.signals.convert import convert
from emitprint.signals.front_end import Tuning

WORKING = Tuning(250e3, 433.92e6)


def carriers(frames):
    turns = [np.angle(np.vdot(row[:-1], row[1:])) / (2 * np.pi) for row in frames.rows()]
    return frames.frequency + np.array(turns) * frames.sample_rate


@pytest.mark.parametrize("frequency", [433.92e6, None])
def test_frames_at_the_working_tuning_are_returned_as_they_are(frequency):
    frames = Frames.of_rows([tone(0.01)], 250e3, frequency=frequency)
    assert convert(frames, WORKING) is frames
    assert convert(frames, Tuning(250e3)) is frames


@pytest.mark.parametrize("rate", [200e3, 250e3, 1e6, 2.048e6, 1234567])
def test_a_tone_keeps_its_carrier_level_and_phase(rate):
    frames = Frames.of_rows([tone(0.01, rate, 0, offset=-20e3)], rate, frequency=433.97e6, device="a")
    converted = convert(frames, WORKING)
    assert (converted.sample_rate, converted.frequency[0], converted.device[0]) == (250e3, 433.92e6, "a")
    assert converted.length[0] == 2500
    np.testing.assert_allclose(converted.iq[0, 200:-200], tone(0.01, 250e3, 0, 30e3)[200:-200], atol=2e-3)


def test_a_row_depends_on_neither_its_neighbours_nor_its_padding():
    rows = [tone(seconds, 1e6) + noise(seconds, 1e6) for seconds in (0.004, 0.01, 0.001)]
    frames = Frames.of_rows([*rows, rows[0][:0], rows[0] * np.nan], 1e6, frequency=433.9e6)
    frames.iq[0, 4000:] = 99
    together = convert(frames, WORKING)
    assert together.length.tolist() == [1000, 2500, 250, 0, 1000]
    for row, converted in zip(rows, together.rows(), strict=False):
        np.testing.assert_array_equal(
            convert(Frames.of_rows([row], 1e6, frequency=433.9e6), WORKING).iq[0], converted
        )


def test_a_signal_outside_the_working_band_keeps_its_true_carrier():
    rows = [tone(0.01, 2e6, offset=700e3), tone(0.01, 2e6, offset=30e3)]
    converted = convert(Frames.of_rows(rows, 2e6, frequency=[433.92e6, 315e6]), WORKING)
    assert carriers(converted) == pytest.approx([434.62e6, 315.03e6], abs=50)
    np.testing.assert_allclose(np.abs(converted.iq[:, 1000]), 10, rtol=0.01)
    again = convert(converted, WORKING)
    np.testing.assert_array_equal(again.iq, converted.iq)
    np.testing.assert_array_equal(again.frequency, converted.frequency)


def test_a_row_of_unknown_frequency_is_only_resampled():
    converted = convert(Frames.of_rows([tone(0.01, 1e6)], 1e6), WORKING)
    assert np.isnan(converted.frequency[0])
    assert carriers(converted.with_columns(frequency=0)) == pytest.approx([30e3], abs=10)


def test_a_packet_on_another_channel_stays_there():
    rows = [tone(0.008, 1e6, offset=2e3)] * 2
    frames = Frames.of_rows(rows, 1e6, signal="lora", frequency=[868.3e6, 868.11e6])
    converted = convert(frames, Tuning(500e3, 868.1e6))
    assert converted.frequency.tolist() == [868.3e6, 868.1e6]
    assert carriers(converted) == pytest.approx([868.302e6, 868.112e6], abs=10)


def test_an_empty_table_is_converted():
    assert convert(Frames.of_rows([], 1e6), WORKING).sample_rate == 250e3
