"""A purge always works, and leaves nothing of the device in the registry's folder."""

import sys
from base64 import b64encode

import numpy as np
import pytest
from radios import bursts, many

from emitprint import EmitprintError, InputError, Registry
from emitprint.encoders.holdout import frame_digests
from emitprint.io import atomic
from emitprint.recipes.default import DefaultRecipe
from emitprint.registry.database import Database
from emitprint.registry.draft import Draft

TRAINED = "dpr:encoder=tiny,epochs=1"


def found(registry, *traces):
    everything = b"".join(path.read_bytes() for path in registry.path.parent.iterdir())
    return [trace for trace in traces if trace in everything]


def samples(*heard):
    return [row.tobytes()[:64] for frames in heard for row in frames.iq]


@pytest.mark.parametrize("has_room_to_rewrite", [True, False])
def test_nothing_is_left_of_a_device_however_it_was_heard(registry, monkeypatch, has_room_to_rewrite):
    def fail(database):
        raise InputError(database.path, "the disk is full")

    if not has_room_to_rewrite:
        monkeypatch.setattr(Database, "compact", fail)

    def theirs(take, **columns):
        return bursts(5, take=take, claimed="ad:dr:es:s5", source="their-folder", **columns)

    registry.identify(theirs(1))
    registry.enroll(theirs(0, device="first-name"))
    registry.rename("first-name", "secret-name")
    registry.identify(many([0, 1], take=1))
    registry.identify(theirs(2))
    registry.calibrate(theirs(3, device="secret-name"), "attic")
    registry.identify(bursts(6, 3, claimed="ad:dr:es:s5"))
    traces = [b"first-name", b"secret-name", b"ad:dr:es:s5", b"their-folder"]
    traces += samples(theirs(0), theirs(1), theirs(3))
    assert len(found(registry, *traces)) > 0.8 * len(traces)  # some straddle two pages
    registry.forget("secret-name", purge=True)
    assert found(registry, *traces, *samples(theirs(2))) == []
    assert {one.device: one.bursts for one in registry.devices()} == {"r0": 20, "r1": 20, "r2": 20}
    assert len(registry.sightings()) == 24


def test_a_forgotten_device_goes_with_the_bursts_kept_while_it_was_unknown(registry):
    before, while_known, after = (bursts(5, take=take) for take in (1, 2, 3))
    registry.identify(before)
    registry.enroll(bursts(5, device="secret-name"))
    registry.identify(while_known)
    registry.forget("secret-name")
    registry.identify(after)
    registry.forget("secret-name", purge=True)
    assert found(registry, b"secret-name", *samples(bursts(5), before, while_known, after)) == []
    assert registry.sightings() == []


def knowledge(model, frames):
    """The model's notes of the frames that it learnt, as a registry stores them."""
    starts = [model.content.index(digest.tobytes()) // 3 * 3 for digest in frame_digests(frames)]
    return [b64encode(model.content[start : start + 12]) for start in starts]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    pytest.importorskip("torch")
    with Registry(tmp_path_factory.mktemp("trained") / "site.db") as registry:
        registry.enroll(many(range(3), 20), recipe=TRAINED)
        return registry.path.read_bytes(), Draft(registry._database).model


@pytest.mark.parametrize(
    ("names", "has_torch", "recipe"),
    [(["r0"], True, TRAINED), (["r0"], False, "default"), (["r0", "r1"], True, "default")],
)
def test_a_model_that_learnt_the_device_goes_too(trained, tmp_path, monkeypatch, names, has_torch, recipe):
    (tmp_path / "site.db").write_bytes(trained[0])
    (tmp_path / "site.db.training").write_bytes(b"a checkpoint")
    (tmp_path / f".{atomic._mark(tmp_path / 'site.db.training')}01234567.partial").write_bytes(b"half of one")
    if not has_torch:
        monkeypatch.setitem(sys.modules, "torch", None)
        for module in [name for name in sys.modules if name.startswith("emitprint.training")]:
            monkeypatch.delitem(sys.modules, module)
    learnt = knowledge(trained[1], bursts(0, 20))
    with Registry(tmp_path / "site.db") as registry:
        assert found(registry, *learnt)
        registry.forget(*names, purge=True)
        assert found(registry, *learnt) == []
        model = Draft(registry._database).model
        assert model is None or (model.acquaintance(bursts(0, 20)).classes < 0).all()
        assert registry.roster.recipe == recipe
        assert set(registry.identify(bursts(2, take=1)).nearest) <= {"r1", "r2"} - set(names)
    assert [path.name for path in tmp_path.iterdir()] == ["site.db"]


def test_a_given_model_is_kept_unless_it_learnt_the_device(trained, registry):
    registry.enroll(bursts(4, 20), recipe="knn:encoder=tiny,epochs=1", model=trained[1])
    registry.forget("r4", purge=True)
    assert Draft(registry._database).model == trained[1]
    assert found(registry, *knowledge(trained[1], bursts(0, 20)))
    registry.forget("r0", purge=True)
    assert found(registry, *knowledge(trained[1], bursts(0, 20))) == []


def test_a_purge_does_not_wait_on_fitting_the_others(registry, monkeypatch):
    def refuse(*_):
        raise EmitprintError("these cannot be fitted")

    with monkeypatch.context() as patch:
        patch.setattr(DefaultRecipe, "fit", refuse)
        registry.forget("r0", purge=True)
    assert found(registry, *samples(bursts(0, 20))) == []
    assert set(registry.identify(bursts(2, take=1)).nearest) == {"r2"}


def test_bursts_that_are_kept_during_the_purge_go_too(registry, monkeypatch):
    fit, weak = Draft.fit, bursts(0, take=1)
    weak.iq[:] += 0.3 * np.random.default_rng(0).normal(size=weak.iq.shape)

    def fit_slowly(draft):
        with Registry(registry.path) as other:
            assert set(other.identify(weak).nearest) == {"r0"}
            assert other.unknown_count()
        fit(draft)

    monkeypatch.setattr(Draft, "fit", fit_slowly)
    registry.forget("r0", purge=True)
    assert found(registry, *samples(weak)) == []


def test_the_last_device_can_be_purged(registry):
    registry.identify(many([0, 6], take=1))
    registry.forget("r0", "r1", "r2", purge=True)
    assert found(registry, *samples(many(range(3), 20), many([0, 6], take=1))) == []
    assert registry.enroll(bursts(4)).devices[0].added == 12
