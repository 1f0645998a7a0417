import numpy as np
import pytest

from emitprint import Frames
from emitprint.judging.judge import Judge
from emitprint.monitor import alarms as module
from emitprint.monitor.alarms import Alarms
from emitprint.openset.scores import Scores
from emitprint.registry.roster import Device, Roster

ROSTER = Roster(
    (Device("door"), Device("porch"), Device("new-1", confirmed=False)), owners={"aa": [0], "cc": [2]}
)


def verdicts(accepted, claimed=None, nearest=0, time=None):
    accepted = np.array(accepted, bool)
    frames = Frames.of(
        np.ones((len(accepted), 1), complex), 1e6, claimed=claimed, receiver="attic", time=time
    )
    judge = Judge(None, ROSTER.names, [device.confirmed for device in ROSTER.devices], ROSTER.owners)
    return judge.verdicts(frames, Scores(np.full(len(accepted), nearest), np.zeros(len(accepted)), accepted))


@pytest.mark.parametrize("claimed", [None, "aa"])
@pytest.mark.parametrize("a_minute", [1, 300])
def test_wrongly_rejected_genuine_bursts_raise_nothing(claimed, a_minute):
    alarms, generator = Alarms(), np.random.default_rng(0)
    for minute in range(0, 300, 5):
        genuine = verdicts(generator.random(5 * a_minute) > ROSTER.frr, claimed)
        assert alarms.raised_by(genuine, ROSTER, 60 * minute) == []


def test_a_sensor_whose_copies_are_rejected_together_raises_nothing():
    alarms, generator = Alarms(), np.random.default_rng(0)
    for minute in range(600):
        accepted = minute > 0 and generator.random() > ROSTER.frr
        copies = verdicts([accepted] * 3, time=60 * minute + 0.1 * np.arange(3))
        assert alarms.raised_by(copies, ROSTER, 60 * minute) == []


def test_three_bursts_of_a_stranger_are_enough():
    alarms = Alarms()
    assert alarms.raised_by(verdicts([0, 0], nearest=1), ROSTER, 0) == []
    (event,) = alarms.raised_by(verdicts([0], nearest=1), ROSTER, 1)
    assert (event.event, event.device, event.count, event.receiver) == ("stranger", "porch", 3, "attic")


def test_a_spoofer_shows_among_its_victims_traffic():
    alarms = Alarms()
    assert alarms.raised_by(verdicts([1] * 5000, "aa"), ROSTER, 0) == []
    (event,) = alarms.raised_by(verdicts([0, 1] * 10, "aa"), ROSTER, 1)
    assert (event.event, event.device, event.claimed) == ("spoof", "door", "aa")


def test_an_enrolled_device_that_uses_anothers_address_is_named():
    (event,) = Alarms().raised_by(verdicts([1, 1], "aa", nearest=1), ROSTER, 0)
    assert event.message == "2 bursts with the address of door (aa) came from porch"


def test_an_unconfirmed_device_cannot_be_spoofed():
    assert [event.event for event in Alarms().raised_by(verdicts([0] * 5, "cc"), ROSTER, 0)] == ["stranger"]


def test_a_chatty_stranger_is_reported_every_ten_minutes_with_all_its_bursts():
    alarms = Alarms()
    events = [alarms.raised_by(verdicts([0] * 100, "bb"), ROSTER, 60 * minute) for minute in range(21)]
    assert {minute: told[0].count for minute, told in enumerate(events) if told} == {0: 3, 10: 998, 20: 1000}


def test_suspicion_ends_with_its_cause():
    alarms = Alarms()
    assert len(alarms.raised_by(verdicts([0] * 1000, "aa"), ROSTER, 0)) == 1
    assert alarms.raised_by(verdicts([1] * 20 + [0], "aa"), ROSTER, 86400) == []


def test_a_crowd_is_throttled_and_cannot_hide_a_spoofer(monkeypatch):
    monkeypatch.setattr(module, "MOST_SUBJECTS", 50)
    alarms, crowd = Alarms(), np.arange(500).repeat(3).astype(str)
    assert len(alarms.raised_by(verdicts([0] * len(crowd), crowd), ROSTER, 0)) == 10
    assert len(alarms._subjects) == 50
    assert [event.event for event in alarms.raised_by(verdicts([0] * 3, "aa"), ROSTER, 1)] == ["spoof"]
