import numpy as np
import pytest

from emitprint.encoders.holdout import Acquaintance, frame_digests, validation_rows
from emitprint.encoders.intake import Intake
from emitprint.errors import UsageError
from emitprint.io.frames import Frames


def tone(length, rate=250e3, hertz=10e3):
    return np.exp(2j * np.pi * hertz / rate * np.arange(length))


@pytest.mark.parametrize(
    ("signal", "lengths", "expected"),
    [
        (None, [256, 256], (256, 1)),
        ("lora", [8192, 8192], (8192, 1)),
        ("adsb", [18, 18], (24, 1)),
        ("burst", [300, 340], (320, 1)),
        ("burst", [4096, 4096], (256, 16)),
        (None, [2800, 3400], (256, 16)),
    ],
)
def test_aligned_frames_go_in_whole_and_loose_bursts_in_windows(signal, lengths, expected):
    intake = Intake.suiting(Frames.of_rows([tone(length) for length in lengths], 250e3, signal=signal))
    assert (intake.width, intake.windows) == expected


def test_windows_skip_the_lead_in_the_gaps_and_the_padding():
    burst = np.concatenate([0.01 * tone(512, hertz=-50e3), tone(512), np.zeros(256), 0.8 * tone(400)])
    frames = Frames.of_rows([burst, tone(100), tone(30_000)], 250e3)
    windows = Intake(250e3, None, 256, 16).cut(frames)
    assert np.bincount(windows.rows).tolist() == [3, 1, 16]
    assert np.angle(windows.iq[:, 1] / windows.iq[:, 0]) == pytest.approx(2 * np.pi * 0.04, abs=1e-4)
    assert windows.pooled(np.arange(20.0)[:, None]).ravel().tolist() == [1, 3, 11.5]


def test_frames_are_brought_to_the_rate_of_training():
    iq = Intake(250e3, None, 256).cut(Frames.of(tone(2048, 1e6)[None], 1e6)).iq
    np.testing.assert_allclose(iq[0, 40:], tone(256)[40:], atol=0.03)


@pytest.mark.parametrize(
    ("signal", "rate", "message"),
    [("ble", 25e6, "trained on wifi frames, but these are ble"), (None, 250e3, "too far")],
)
def test_another_signal_is_refused(signal, rate, message):
    with pytest.raises(UsageError, match=message):
        Intake(25e6, "wifi", 256).cut(Frames.of(tone(256)[None], rate, signal=signal))


def test_the_split_matches_the_check_value():
    assert np.flatnonzero(validation_rows(np.repeat([0, 1], 5), 42)).tolist() == [4, 8]


def test_the_split_leaves_each_device_something_to_train_on():
    labels = np.repeat([0, 1, 2], [1, 2, 270])
    assert np.bincount(labels[validation_rows(labels, 0)]).tolist() == [0, 1, 54]


@pytest.fixture
def met():
    """Forty frames of four devices, and the record of a training on the first three."""
    frames = Frames.of(np.random.default_rng(0).normal(size=(40, 8, 2)), 1e6)
    labels = np.arange(4).repeat(10)
    held = validation_rows(labels[:30], 7)
    return frames, labels, held, np.column_stack([frame_digests(frames[:30]), labels[:30], ~held])


def test_the_encoders_split_survives_reordering_and_a_new_device(met):
    frames, labels, held, seen = met
    order = np.random.default_rng(1).permutation(40)
    again = Acquaintance.of(frames[order], seen).validation(3 - labels[order], seed=99)[np.argsort(order)]
    assert np.array_equal(again[:30], held)
    assert again[30:].sum() == 2


@pytest.mark.parametrize(
    ("relabelled", "columns"),
    [
        (np.repeat([2, 0, 1], 10), [1, 2, 0]),
        (np.repeat([1, 0], 10), [1, 0]),
        (np.repeat([0, 0, 1], 10), None),
        (np.repeat([0, 1, 2, 3], [5, 5, 10, 10]), None),
        (np.repeat([0, 1, 2, 3], 10), None),
    ],
    ids=["renamed", "forgotten", "merged", "split", "new"],
)
def test_logits_serve_only_while_each_device_is_one_class(met, relabelled, columns):
    frames, _, _, seen = met
    found = Acquaintance.of(frames[: len(relabelled)], seen).class_of_each_label(relabelled)
    assert (None if found is None else found.tolist()) == columns
