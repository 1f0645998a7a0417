import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import samples_of

from emitprint.errors import UsageError
from emitprint.simulate import Site, Spread

SIGNALS = ["ook", "fsk", "wifi", "lora", "adsb", "ble"]


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_seed_fixes_the_samples(signal):
    first = samples_of(Site(signal, seed=3).recording(2, 1))
    assert first.dtype == np.complex64
    assert np.array_equal(first, samples_of(Site(signal, seed=3).recording(2, 1)))
    assert not np.array_equal(first[:500], samples_of(Site(signal, seed=4).recording(2, 1), stop=500))


@settings(max_examples=10)
@given(size=st.integers(500, 100_000), start=st.integers(0, 140_000))
def test_samples_do_not_depend_on_how_they_are_read(size, start):
    recording = Site("ble").recording(10, 6)
    whole = samples_of(recording)
    assert len(whole) == recording.samples
    assert np.array_equal(samples_of(recording, size=size, start=start), whole[start:])


@pytest.mark.parametrize(
    "signal", [*SIGNALS, "ook:code=ppm,repeats=2", "ook:code=manchester", "fsk:code=nrz"]
)
def test_annotations_cover_the_packets_and_nothing_else(signal):
    recording = Site(signal, snr_db=40).recording([2, 5], 2)
    envelope = np.abs(samples_of(recording))
    loud = np.flatnonzero(envelope > 0.2 * envelope.max())
    breaks = np.flatnonzero(np.diff(loud) > 0.5 * recording.link.protocol.gap * recording.sample_rate)
    slack = 5 + recording.link.protocol.lead * recording.sample_rate
    notes = recording.annotations
    assert loud[np.append(0, breaks + 1)] == pytest.approx([note.start for note in notes], abs=slack)
    assert loud[np.append(breaks, -1)] == pytest.approx(
        [note.start + note.length for note in notes], abs=slack
    )
    assert sorted(note.label for note in notes) == ["tx02", "tx02", "tx05", "tx05"]


def test_hardware_depends_only_on_the_seed_and_the_number():
    def carriers(seed, devices, **traffic):
        frames = Site("wifi", seed=seed, snr_db=50).frames(devices, 5, **traffic)
        lagged = np.sum(frames.iq[:, 120:190] * frames.iq[:, 100:170].conj(), axis=1)
        return np.angle(lagged).reshape(-1, 5).mean(axis=1) * 25e6 / 20 / (2 * np.pi)

    among_many = carriers(1, 9)[[7, 3]]
    assert carriers(1, [7, 3], take=1) == pytest.approx(among_many, abs=2000)
    assert carriers(2, [7, 3]) != pytest.approx(among_many, abs=2000)


def test_frames_fill_the_grid_in_order():
    frames = Site("wifi").frames([4, 1], 3, receivers=2, days=[0, 7])
    assert (frames.iq.shape, frames.sample_rate, frames.signal) == ((24, 256), 25e6, "wifi")
    assert list(frames.device) == ["tx04"] * 12 + ["tx01"] * 12
    assert list(frames.receiver[:12]) == ["rx00"] * 6 + ["rx01"] * 6
    assert list(frames.day[:6]) == ["day00"] * 3 + ["day07"] * 3
    assert list(frames.group) == [str(cell) for cell in range(8) for _ in range(3)]
    assert len(set(zip(frames.device, frames.claimed, strict=True))) == 2


def test_lora_frames_have_the_shape_of_shens():
    frames = Site("lora").frames(1, 2)
    assert (frames.iq.shape, frames.sample_rate) == ((2, 8192), 1e6)


def test_another_take_or_day_shares_no_noise():
    def noise(**traffic):
        return samples_of(Site("fsk").recording(1, 1, **traffic), stop=5000)

    for other in (noise(take=1), noise(day=1), noise(receiver=1)):
        assert abs(np.corrcoef(noise(), other)[0, 1]) < 0.06


def test_a_spoofer_sends_its_victims_exact_bits_from_other_hardware():
    def pulses(device, **traffic):
        recording = Site("ook", snr_db=40).recording([device], 1, **traffic)
        note = recording.annotations[0]
        samples = samples_of(recording, start=note.start, stop=note.start + note.length)
        chips = np.abs(samples[(62.5 * np.arange(0.5, 257)).astype(int)])
        return (chips > chips.max() / 2).tolist(), np.angle(np.vdot(samples[:-1], samples[1:])), recording

    victim, honest, clone = pulses(0), pulses(1), pulses(1, spoofers={1: 0})
    assert clone[0] == victim[0] != honest[0]
    assert clone[1] == pytest.approx(honest[1], abs=0.05)
    assert clone[1] != pytest.approx(victim[1], abs=0.05)
    assert (clone[2].claimed, clone[2].annotations[0].label) == (victim[2].claimed, "tx01")


def test_a_randomising_device_changes_its_address_every_ten_packets():
    recording = Site("ble").recording(2, 30, randomising=[1])
    pairs = set(zip([note.label for note in recording.annotations], recording.claimed, strict=True))
    assert sorted(label for label, _ in pairs) == ["tx00", "tx01", "tx01", "tx01"]


def test_ten_thousand_aircraft_have_distinct_addresses():
    assert len(set(Site("adsb").recording(10_000, 1).claimed)) == 10_000


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Site("zigbee").frames(), "choose from ook"),
        (lambda: Site("lora:sf=6").frames(), "7 to 12"),
        (lambda: Site("ook:code=morse").frames(), "morse"),
        (lambda: Site("wifi", offset=5e6).recording(), "30 MS/s"),
        (lambda: Site("ble").frames(equalised=True), "only wifi"),
        (lambda: Site().frames(0), "devices"),
        (lambda: Site().frames([1, 1]), "distinct"),
        (lambda: Site().recording(3, spoofers={5: 0}), "device 5"),
        (lambda: Site().frames(10**6, 10**6), "at most"),
        (lambda: Site(traits={"colour": Spread()}).frames(), "colour"),
    ],
)
def test_a_wrong_request_names_its_cause(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()
