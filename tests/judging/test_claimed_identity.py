import numpy as np
import pytest
from radios import bursts

from emitprint import Frames, Registry
from emitprint.judging.addresses import find_owners


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "site.db") as opened:
        opened.enroll(
            Frames.join([bursts(radio, 40, claimed=f"address{radio}") for radio in range(3)]), frr=0.001
        )
        yield opened


@pytest.mark.parametrize(
    ("radio", "claimed", "alert"),
    [
        (0, "address0", None),
        (0, None, None),
        (6, "address0", "spoof"),
        (1, "address0", "spoof"),
        (0, "random", "alias"),
        (6, "random", None),
    ],
)
def test_alerts(registry, radio, claimed, alert):
    assert set(registry.identify(bursts(radio, 5, take=1, claimed=claimed)).alert) == {alert}


@pytest.mark.parametrize("spoofer", [1, 6])
def test_genuine_packets_cannot_outvote_a_spoofer(registry, spoofer):
    mixed = Frames.join(
        [bursts(0, 60, take=1, claimed="address0"), bursts(spoofer, 1, take=1, claimed="address0")]
    )
    verdicts = registry.identify(mixed, fuse="claimed")
    assert verdicts[-1].alert == "spoof"
    assert np.mean(verdicts.device[:60] == "r0") >= 0.95


def test_a_discovered_spoofer_never_gains_the_address(registry):
    registry.identify(bursts(6, 100, claimed="address0"))
    assert registry.discover()[0].claimed == ["address0"]
    registry.rename("new-1", "the spoofer")
    assert set(registry.identify(bursts(6, take=1, claimed="address0")).alert) == {"spoof"}
    assert set(registry.identify(bursts(0, 5, take=1, claimed="address0")).alert) == {None}


def test_a_stray_in_a_folder_gives_no_ownership_but_a_shared_address_does():
    claimed = np.array(["a"] * 11 + ["b"] * 4, object)
    labels = np.array([0] * 10 + [1] + [1, 1, 2, 2])
    assert find_owners(claimed, labels, [False] * 3) == {"a": [0], "b": [1, 2]}


def test_every_burst_of_a_group_gets_the_groups_result(registry):
    frames = Frames.join([bursts(radio, 5, take=1, group=str(radio), source="file") for radio in (0, 1, 6)])
    frames.iq[0] = np.nan
    verdicts = registry.identify(frames, fuse="group")
    assert list(verdicts.verdict) == ["unusable"] + ["known"] * 9 + ["unknown"] * 5
    assert len(set(verdicts.score[1:])) == 3
    assert len(set(registry.identify(frames, fuse="file").score[1:])) == 1
