import logging
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from emitprint import progress
from emitprint.encoders.intake import Intake
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames
from emitprint.recipes import find_recipe
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.specs import NoOptions
from emitprint.training.examples import Examples
from emitprint.training.loop import Job, training_run
from emitprint.training.objective import Objective

FRAMES = Frames.of(np.random.default_rng(0).normal(size=(24, 32, 2)), 1e6)
LABELS = np.arange(24) % 3
INTAKE = Intake.suiting(FRAMES)
JOB = Job("test", FRAMES, LABELS, NoOptions(), seed=0)


class Counting(Objective):
    """Each step of gradient descent adds its learning rate to each count; the merits are scripted."""

    def __init__(self, merits=(), factor=1.0):
        super().__init__()
        self.first, self.second = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))
        self.merits, self.factor = iter(merits), factor

    def optimisers(self):
        return [torch.optim.SGD([self.first], 1), torch.optim.SGD([self.second], 10)]

    def rate_factor(self, epoch, epochs, merits):
        return self.factor**epoch

    def batches(self, rng):
        return [{"sign": np.array([-1], np.float32)}]

    def loss(self, batch):
        return batch["sign"][0] * (self.first + self.second)

    def merit(self):
        return next(self.merits, None)


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    """Mixed precision skips steps while it finds its scale, which would upset the counts."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_every_optimiser_steps_at_its_scheduled_rate():
    with training_run(JOB, INTAKE) as run:
        run.train("", counting := Counting(factor=0.5), 3)
    assert (counting.first.item(), counting.second.item()) == (1.75, 17.5)


def test_it_stops_early_and_goes_back_to_the_best_epoch():
    with training_run(JOB, INTAKE) as run:
        run.train(
            "", counting := Counting([0.5, 0.4, 0.501, 0.5015, 0.2, 0.5, 0.9]), 100, patience=3, gain=0.001
        )
    assert counting.first.item() == 3
    assert list(counting.merits) == [0.9]


def test_divergence_is_an_error():
    with pytest.raises(EmitprintError, match="diverged"), training_run(JOB, INTAKE) as run:
        run.train("", Counting(factor=np.inf), 5)


def test_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    with training_run(JOB, INTAKE) as run:
        run.train("", Counting(), 1)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("labels", "message"), [(LABELS * 0, "at least two"), (np.arange(24), "more than one")]
)
def test_too_little_data_is_refused(labels, message):
    with pytest.raises(UsageError, match=message), training_run(replace(JOB, labels=labels), INTAKE):
        pass


@pytest.mark.parametrize("count", [2, 17, 1025, 1100])
def test_an_epoch_covers_every_example_in_batches_fit_for_normalisation(count):
    examples = Examples(INTAKE, np.arange(count)[:, None], np.arange(count) % 5)
    rng = np.random.default_rng(0)
    shuffled, grouped = list(examples.shuffled(256, rng)), list(examples.grouped(128, 4, rng))
    for batches in (shuffled, grouped):
        assert len(batches) >= 4
        assert min(map(len, batches)) >= 2
        assert len(np.unique(np.concatenate([batch.iq for batch in batches]))) == count
    assert min(np.unique(batch.labels, return_counts=True)[1].min() for batch in grouped) >= 4


@dataclass
class Watcher:
    """Counts finished epochs, and interrupts after `limit` of them."""

    limit: int = 0
    epochs: int = 0

    @contextmanager
    def __call__(self, title, total):
        calls = []

        def advance(amount):
            calls.append(amount)
            if len(calls) > 1 and amount:
                self.epochs += 1
                if self.epochs == self.limit:
                    raise KeyboardInterrupt

        yield advance


def trained(spec, watcher=None, frames=FRAMES, **settings):
    recipe, options = find_recipe(spec)
    with progress.shown_on(watcher or Watcher()):
        return recipe.train(Enrolment(frames, LABELS), Settings(options, **settings))


@pytest.mark.parametrize(
    ("spec", "stops"), [("dpr:encoder=tiny,epochs=5", [2]), ("vq:epochs=2", [1, 1, 7, 13])]
)
def test_an_interrupted_run_resumes_to_the_very_same_model(tmp_path, spec, stops):
    whole = trained(spec, unbroken := Watcher())
    checkpoint = tmp_path / "progress"
    for stop in stops:
        with pytest.raises(KeyboardInterrupt):
            trained(spec, Watcher(stop), checkpoint=checkpoint)
    assert trained(spec, rest := Watcher(), checkpoint=checkpoint) == whole
    assert rest.epochs == unbroken.epochs - sum(stops)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("spec", ["dpr:encoder=tiny,epochs=3", "vq:epochs=2"])
def test_the_mixed_precision_path_trains_and_resumes(tmp_path, monkeypatch, spec):
    """On the CPU, which has the same autocasting and loss scaling."""
    single = trained(spec).embed(FRAMES)
    scaler = torch.GradScaler
    monkeypatch.setattr(torch, "GradScaler", lambda device, enabled: scaler(device, init_scale=64))
    with pytest.raises(KeyboardInterrupt):
        trained(spec, Watcher(1), checkpoint=tmp_path / "progress")
    mixed = trained(spec, checkpoint=tmp_path / "progress").embed(FRAMES)
    assert 0 < np.linalg.norm(mixed - single) < 0.2 * np.linalg.norm(single)


SHORT = "dpr:encoder=tiny,epochs=2"


def test_another_seed_gives_another_model():
    assert not np.allclose(trained(SHORT).embed(FRAMES), trained(SHORT, seed=1).embed(FRAMES), atol=0.01)


@pytest.mark.parametrize("change", [{"seed": 1}, {"frames": FRAMES[::-1]}, {"spec": f"{SHORT},dimensions=8"}])
def test_progress_on_other_data_or_settings_is_not_resumed(tmp_path, caplog, change):
    with pytest.raises(KeyboardInterrupt):
        trained(**{"spec": SHORT} | change, watcher=Watcher(1), checkpoint=tmp_path / "progress")
    assert trained(SHORT, checkpoint=tmp_path / "progress") == trained(SHORT)
    assert "other data or settings" in caplog.text


def test_a_checkpoint_runs_no_code(tmp_path, caplog):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"identity": Trap()}, tmp_path / "progress")
    with caplog.at_level(logging.WARNING):
        trained(SHORT, checkpoint=tmp_path / "progress")
    assert "damaged" in caplog.text
    assert not (tmp_path / "sprung").exists()
