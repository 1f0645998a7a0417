"""A registry or model of every released format opens whole, and is no less accurate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.write_samples import accuracy, contents

from emitprint import Registry, load
from emitprint.encoders import model
from emitprint.registry.database import FORMAT_VERSION

HERE = Path(__file__).parent
FORMATS = range(1, max(FORMAT_VERSION, model.FORMAT) + 1)


def expected(version):
    return json.loads((HERE / str(version) / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["beacons", "sensors"])
@pytest.mark.parametrize("version", FORMATS)
def test_a_registry_opens_whole(version, name, tmp_path):
    then, probe = expected(version)[name], load(HERE / str(version) / f"{name}.npz")
    with Registry(shutil.copy(HERE / str(version) / f"{name}.db", tmp_path)) as registry:
        assert contents(registry) == then["contents"]
        stored = accuracy(registry.evaluate(probe).metrics)
        registry.refit()
        for now in (stored, accuracy(registry.evaluate(probe).metrics)):
            assert all(now[measure] >= then["accuracy"][measure] for measure in now)
        while len(registry.history()) > 1:
            registry.undo()
        assert registry.roster.names == ["tx00", "tx01", "tx02"]


@pytest.mark.parametrize("version", FORMATS)
def test_a_model_gives_the_same_embeddings(version):
    folder = HERE / str(version)
    embeddings = model.Model.read(folder / "beacons.model").embed(load(folder / "beacons.npz").frames()[:2])
    np.testing.assert_allclose(embeddings, expected(version)["model"], atol=1e-3)
