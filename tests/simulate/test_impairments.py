"""Each impairment alone, measured from the samples by a method that shares no code with the simulator."""

import numpy as np
import pytest
from made_files import samples_of

from emitprint.simulate import Site, Spread
from emitprint.simulate.hardware import PERFECT_TRANSMITTER

RATE = 4e6


def bench(signal, sample_rate=RATE, **traits):
    """A perfect transmitter but for `traits`, cabled to a perfect receiver."""
    chosen = {name: value if isinstance(value, Spread) else Spread(value) for name, value in traits.items()}
    return Site(
        signal,
        snr_db=100,
        sample_rate=sample_rate,
        level_dbfs=0,
        level_spread_db=0,
        bits=0,
        multipath=False,
        perfect_receivers=True,
        traits=PERFECT_TRANSMITTER | chosen,
    )


def packet(site, margin=0, **traffic):
    recording = site.recording(1, 1, **traffic)
    start, length = recording.annotations[0].start, recording.annotations[0].length
    blocks = recording.blocks(start=start - margin, stop=start + length + margin)
    return np.concatenate([block.samples for block in blocks]).astype(complex)


def hertz(samples, rate=RATE):
    return np.angle(samples[1:] * samples[:-1].conj()) * rate / (2 * np.pi)


def tones(samples):
    frequency = hertz(samples)
    middle = np.mean(np.percentile(frequency, [10, 90]))
    return np.median(frequency[frequency < middle]), np.median(frequency[frequency > middle])


def crossings(values, level):
    before = np.flatnonzero(np.diff(values > level))
    return (before + (level - values[before]) / np.diff(values)[before]) / RATE


def line(samples, frequency):
    time = np.arange(len(samples)) / RATE
    return np.average(samples * np.exp(-2j * np.pi * frequency * time), weights=np.blackman(len(samples)))


def test_carrier_offset_and_deviation():
    low, high = tones(packet(bench("fsk", carrier_ppm=10, deviation=1.05, edge=0.3)))
    assert (low + high) / 2 == pytest.approx(4339.2, abs=5)
    assert (high - low) / 2 == pytest.approx(42_000, abs=20)


def test_the_carrier_follows_temperature():
    site = bench("fsk", carrier_ppm_per_c=-0.5)
    cold, warm = (np.mean(tones(packet(site, temperature=celsius))) for celsius in (0, 30))
    assert warm - cold == pytest.approx(-0.5 * 30 * 433.92, abs=10)


def test_tuning_off_centre_moves_the_signal_but_not_its_place_on_the_air():
    site = Site("fsk", snr_db=100, bits=0, sample_rate=RATE, offset=-700e3, spread=0, perfect_receivers=True)
    on_air = site.recording().frequency + np.mean(tones(packet(site)))
    assert on_air == pytest.approx(433.92e6, abs=1e3)


def test_a_fast_clock_shortens_the_packet():
    edges = crossings(np.abs(packet(bench("ook:code=ppm", clock_ppm=200), margin=100)), 0.5)[::2]
    chips = np.rint((edges[-1] - edges[0]) * 4000)
    assert (chips / 4000 / (edges[-1] - edges[0]) - 1) * 1e6 == pytest.approx(200, abs=4)


def test_pulse_width_and_edges():
    envelope = np.abs(
        packet(bench("ook:code=ppm", width_bias_s=30e-6, rise_s=10e-6, fall_s=4e-6), margin=400)
    )
    low, half, high = (crossings(envelope, level)[:2] for level in (0.1, 0.5, 0.9))
    assert high[0] - low[0] == pytest.approx(np.log(9) * 10e-6, rel=0.02)
    assert low[1] - high[1] == pytest.approx(np.log(9) * 4e-6, rel=0.03)
    assert half[1] - half[0] == pytest.approx(280e-6 + np.log(2) * (4e-6 - 10e-6), abs=0.2e-6)


def test_a_change_of_tone_takes_the_time_of_its_gaussian_filter():
    frequency = hertz(packet(bench("fsk", edge=1.5)))[300:]
    low, high = crossings(frequency, -32e3)[0], crossings(frequency, 32e3)[0]
    assert abs(high - low) == pytest.approx(2 * 1.2816 * 0.15 / 19200, rel=0.02)


def test_the_carrier_settles_after_turn_on():
    frequency = hertz(packet(bench("ook", settle_hz=5000, settle_s=50e-6)))
    assert frequency[198:203].mean() == pytest.approx(5000 / np.e, rel=0.03)
    assert frequency[798:803].mean() == pytest.approx(5000 / np.e**4, abs=10)


def test_chirp_and_droop():
    samples = packet(bench("fsk:deviation=1e-6", chirp_hz_per_s=-50e3, droop_per_s=10))[100:-100]
    time = np.arange(len(samples)) / RATE
    assert np.polyfit(time[1:], hertz(samples), 1)[0] == pytest.approx(-50e3, rel=0.01)
    assert np.polyfit(time, np.log(np.abs(samples)), 1)[0] == pytest.approx(-10, rel=0.01)


def test_phase_noise_has_its_stated_size():
    samples = packet(bench("fsk:deviation=1e-6,chip_rate=2000", 250e3, phase_noise_deg=3))[50:-50]
    assert np.degrees(np.angle(samples / samples.mean()).std()) == pytest.approx(3, rel=0.05)


def test_image_and_leakage_of_one_tone():
    site = bench("fsk:chip_rate=500", iq_gain_db=0.5, iq_phase_deg=4, leakage_i=0.03, leakage_q=0.04)
    first_chip = packet(site)[:7000]
    wanted, image, leak = (abs(line(first_chip, frequency)) for frequency in (40e3, -40e3, 0))
    gain, cosine = 10 ** (0.5 / 20), np.cos(np.radians(4))
    textbook = (1 - 2 * gain * cosine + gain**2) / (1 + 2 * gain * cosine + gain**2)
    assert (image / wanted) ** 2 == pytest.approx(textbook, rel=0.01)
    assert leak == pytest.approx(0.05, rel=0.01)


def test_the_amplifier_compresses_and_turns_peaks():
    clean = packet(bench("wifi", 200e6))
    bent = packet(bench("wifi", 200e6, compression=0.05, am_pm_deg=6))
    ratio, power = bent / clean, np.abs(clean) ** 2
    weak, mean = np.mean(ratio[(power > 0.01) & (power < 0.03)]), np.mean(ratio[abs(power - 1) < 0.05])
    assert abs(mean / weak) == pytest.approx(0.95, abs=0.003)
    assert np.angle(mean / weak, deg=True) == pytest.approx(6, abs=0.4)


def test_tilt_favours_the_upper_tone():
    samples = packet(bench("fsk:chip_rate=500", tilt_db=2))
    assert 20 * np.log10(abs(samples[4000] / samples[12000])) == pytest.approx(2 * 80 / 80.5, abs=0.01)


@pytest.mark.parametrize("signal", ["fsk", "lora", "wifi", "ble"])
def test_snr_is_the_power_while_on_over_the_noise(signal):
    recording = Site(signal, snr_db=10, level_spread_db=0).recording(8, 1)
    power = np.abs(samples_of(recording)) ** 2
    on = np.mean([power[note.start : note.start + note.length].mean() for note in recording.annotations])
    noise = power[: recording.annotations[0].start - 100].mean()
    assert 10 * np.log10(on / noise - 1) == pytest.approx(10, abs=0.5)


def test_a_strong_signal_clips_in_an_eight_bit_converter():
    counts = packet(Site("fsk", level_dbfs=10)).view(float) * 128
    assert np.array_equal(counts, np.rint(counts))
    assert (counts.min(), counts.max()) == (-128, 127)
    assert np.mean(np.abs(counts) >= 127) > 0.5


def test_multipath_belongs_to_the_path_and_equalising_removes_it():
    site = Site("wifi", snr_db=40, spread=0)

    def spectra(**options):
        iq = site.frames(1, 20, receivers=8, **options).iq[:, 40:200]
        decibels = 20 * np.log10(np.abs(np.fft.fft(iq))[:, np.r_[-48:0:8, 8:49:8]]).reshape(8, 20, -1)
        return decibels - decibels.mean(axis=2, keepdims=True)

    raw = spectra()
    between = raw.mean(axis=1).std(axis=0).mean()
    assert between > 1
    assert raw.std(axis=1).mean() < between / 2
    assert spectra(equalised=True).mean(axis=1).std(axis=0).mean() < between / 5


def test_units_spread_as_their_make_says_and_as_the_truth_reports():
    site = bench("fsk", carrier_ppm=Spread(0, 8))
    truth = site.transmitters(range(2000))["carrier_ppm"]
    assert (truth.mean(), truth.std()) == pytest.approx((0, 8), abs=0.4)
    measured = [np.mean(tones(row[4500:-4500])) / 433.92 for row in site.frames(4, 1).rows()]
    assert measured == pytest.approx(truth[:4], abs=0.02)
