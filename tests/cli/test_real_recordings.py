"""The main job through the commands, on real sensors and on the testbed."""

from pathlib import Path

import numpy as np
import pytest

from emitprint import Registry, load
from emitprint.metrics import STRANGER, open_set_metrics


@pytest.mark.parametrize("name", ["tesla", "oregon"])
def test_each_sensor_left_out_is_rejected_and_then_discovered(cli, data, tmp_path, name):
    folders = sorted((data / name / "enroll").iterdir())
    results = []
    for stranger in folders:
        site, known = tmp_path / f"{stranger.name}.db", [one.name for one in folders if one != stranger]
        cli("enroll", site, *(one for one in folders if one != stranger))
        verdicts = cli("identify", site, data / name / "test", "--json").records
        scored = sorted((one for one in verdicts if one["score"] is not None), key=lambda one: -one["score"])
        best = list({one["source"]: one for one in scored}.values())
        assert len(best) == len(list((data / name / "test").rglob("*.cu8")))
        senders = [Path(one["source"]).parent.name for one in best]
        results.append(
            open_set_metrics(
                np.array([known.index(sender) if sender in known else STRANGER for sender in senders]),
                np.array([known.index(one["nearest"]) for one in best]),
                np.array([one["score"] for one in best]),
                np.array([one["verdict"] == "known" for one in best]),
            )
        )
        assert len(cli("discover", site, "--json").records) == 1
        with Registry(site) as registry:
            assert {Path(source).parent.name for source in registry.frames("new-1").source} == {stranger.name}
    assert np.mean([one.closed for one in results]) >= 0.95
    assert np.mean([one.h_score for one in results]) >= 0.85


def test_discovery_under_shift_adds_the_strangers_and_nobody_else(data, tmp_path):
    heard = (
        load(data / "testbed" / "test.npz").frames()[::2].with_columns(receiver=None, day=None, group=None)
    )
    with Registry(tmp_path / "site.db") as registry:
        registry.enroll(load(data / "testbed" / "enroll.npz"))
        registry.identify(heard[heard.device < "tx20"])
        assert registry.discover() == []
        registry.identify(heard[heard.device < "tx27"])
        assert 6 <= len(registry.discover()) <= 8
