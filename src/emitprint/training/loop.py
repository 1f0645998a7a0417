"""The one training loop: seeded, resumable, stopping early, in mixed precision where there is CUDA."""

from __future__ import annotations

import hashlib
import io
import logging
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from emitprint.encoders.holdout import VALIDATION_SHARE, frame_digests, validation_rows
from emitprint.encoders.intake import Intake
from emitprint.encoders.model import SEEN, Card, Model
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.frames import Frames
from emitprint.progress import track
from emitprint.training.examples import Examples
from emitprint.training.export import count_flops, export_graph, quickest_graph
from emitprint.training.objective import Objective, tensors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """Everything that decides how a training run comes out."""

    recipe: str
    frames: Frames
    labels: np.ndarray
    options: Any  # a dataclass of plain values
    seed: int
    checkpoint: Path | None = None
    unlabelled: Frames | None = None


@dataclass
class Stage:
    """How far one objective has come."""

    epochs: int = 0
    merits: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best: dict[str, Any] = field(default_factory=dict)  # the weights to end with
    latest: dict[str, Any] = field(default_factory=dict)  # weights, optimisers and scaler; emptied at the end
    finished: bool = False


@contextmanager
def training_run(job: Job, intake: Intake, validation_share: float = VALIDATION_SHARE) -> Iterator[Run]:
    """Build the networks inside this block, where PyTorch is seeded; its state is put back afterwards.

    The checkpoint is removed when the block ends without an error.
    """
    run = Run(job, intake, validation_share)
    devices = [torch.cuda.current_device()] if run.device.type == "cuda" else []
    with torch.random.fork_rng(devices), torch.backends.cudnn.flags(True, False, deterministic=True):
        torch.manual_seed(job.seed)
        yield run
    if job.checkpoint:
        job.checkpoint.unlink(missing_ok=True)


class Run:
    """The split data of one job, and the stages trained on it so far."""

    def __init__(self, job: Job, intake: Intake, validation_share: float) -> None:
        self.job = job
        self.intake = intake
        self.classes = int(job.labels.max()) + 1
        if self.classes < 2:
            raise UsageError(f"{job.recipe} learns by telling devices apart, so training needs at least two")
        held = validation_rows(job.labels, job.seed, validation_share)
        if not held.any():
            raise UsageError(f"training {job.recipe} needs more than one burst a device")
        self.training = Examples.of(intake, job.frames[~held], job.labels[~held])
        self.validation = Examples.of(intake, job.frames[held], job.labels[held])
        self.unlabelled = Examples.of(intake, job.unlabelled) if job.unlabelled else None
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._seen = np.column_stack([frame_digests(job.frames), job.labels, ~held]).astype(np.int64)
        pool = frame_digests(job.unlabelled).tobytes() if job.unlabelled else b""
        settings = msgspec.json.encode([job.recipe, asdict(job.options), job.seed, intake])
        self._identity = hashlib.sha256(settings + self._seen.tobytes() + pool).hexdigest()
        self._saved = self._resume()
        self._stages: list[Stage] = []
        self._summary: list[dict[str, Any]] = []

    def train(
        self, title: str, objective: Objective, epochs: int, patience: int | None = None, gain: float = 0.0
    ) -> None:
        """Train one stage, and leave `objective` at its best epoch, in evaluation mode.

        An epoch is the new best if its merit is higher by at least `gain`; after `patience` epochs without
        one, the stage ends. Stages must come in the same order each time, for resuming.
        """
        stage = self._saved.pop(0) if self._saved else Stage()
        self._stages.append(stage)
        objective.to(self.device)
        if not stage.finished:
            with track(title, epochs) as advance:
                advance(stage.epochs)
                for merit in self._epochs(objective, stage, epochs):
                    _record(stage, objective, merit, gain)
                    stalled = patience is not None and stage.epochs - stage.best_epoch >= patience
                    stage.finished = stalled or stage.epochs >= epochs
                    if stage.finished:
                        stage.latest = {}
                    self._save()
                    advance(1)
                advance(epochs - stage.epochs)
        objective.load_state_dict(stage.best)
        objective.eval()
        self._seeded(epochs)  # so that what is built next does not depend on whether this stage was resumed
        merit = stage.merits[stage.best_epoch - 1] if stage.merits else None
        self._summary.append(
            {"stage": title, "epochs": stage.epochs, "kept": stage.best_epoch, "merit": merit}
        )

    def model(
        self, network: nn.Module, arrays: Mapping[str, np.ndarray] | None = None, *, int8: bool = False
    ) -> Model:
        """The model file for `network`, which returns a dict of named outputs, `embedding` among them.

        With `int8`, its convolutions run in 8-bit integers if that hardly moves the embedding.
        """
        network, sample = deepcopy(network).cpu().eval(), self.intake.inputs(self.training.iq[:2])
        graph = export_graph(network, sample)
        record = {
            "options": asdict(self.job.options),
            "seed": self.job.seed,
            "frames": len(self.job.frames),
            "device": self.device.type,
            "stages": self._summary,
        }
        if int8:
            graph, choice = quickest_graph(graph, self.training, self.validation, self.job.seed)
            record |= choice
        card = Card(self.job.recipe, self.intake, self.classes, count_flops(network, sample), record)
        try:
            return Model.of(card, graph, {**(arrays or {}), SEEN: self._seen})
        except ValueError as error:
            raise EmitprintError(f"after training {self.job.recipe}, {error}") from error

    def _epochs(self, objective: Objective, stage: Stage, epochs: int) -> Iterator[float | None]:
        """Run an epoch and yield its merit, until the stage is finished."""
        optimisers = objective.optimisers()
        rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in optimisers]
        scaler = torch.GradScaler(self.device.type, enabled=self.device.type == "cuda")
        holders: list[Any] = [objective, scaler, *optimisers]
        for place, state in stage.latest.items():
            holders[int(place)].load_state_dict(state)
        while not stage.finished:
            rng = self._seeded(stage.epochs)
            factor = objective.rate_factor(stage.epochs, epochs, stage.merits)
            for optimiser, own_rates in zip(optimisers, rates, strict=True):
                for group, rate in zip(optimiser.param_groups, own_rates, strict=True):
                    group["lr"] = rate * factor
            with torch.no_grad():
                objective.eval().begin_epoch(stage.epochs, epochs, rng)
            objective.train()
            losses = [self._step(objective, batch, optimisers, scaler) for batch in objective.batches(rng)]
            if not torch.stack(losses).isfinite().any():
                raise EmitprintError(f"training {self.job.recipe} diverged; try another --seed")
            with torch.no_grad():
                merit = objective.eval().merit()
            stage.latest = {str(place): holder.state_dict() for place, holder in enumerate(holders)}
            yield merit

    def _step(
        self,
        objective: Objective,
        batch: Mapping[str, np.ndarray],
        optimisers: Sequence[torch.optim.Optimizer],
        scaler: torch.GradScaler,
    ) -> torch.Tensor:
        objective.zero_grad()
        with torch.autocast(self.device.type, torch.float16, enabled=scaler.is_enabled()):
            loss = objective.loss(tensors(batch, objective))
        scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        for optimiser in optimisers:
            scaler.step(optimiser)
        scaler.update()
        return loss.detach()

    def _seeded(self, epoch: int) -> np.random.Generator:
        """Chance depends on the seed, the stage and the epoch alone, so no generator has to be saved."""
        rng = np.random.default_rng([self.job.seed, len(self._stages), epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        return rng

    def _save(self) -> None:
        if self.job.checkpoint:
            content = io.BytesIO()  # PyTorch would disguise a full disk as a RuntimeError
            torch.save({"identity": self._identity, "stages": list(map(vars, self._stages))}, content)
            with replacing(self.job.checkpoint) as file:
                file.write(content.getbuffer())

    def _resume(self) -> list[Stage]:
        path = self.job.checkpoint
        if path is None or not path.exists():
            return []
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
            identity, stages = saved["identity"], [Stage(**stage) for stage in saved["stages"]]
        except (OSError, EOFError, RuntimeError, LookupError, TypeError, ValueError, pickle.PickleError):
            log.warning("%s is damaged, so training starts afresh", path)
            return []
        if identity != self._identity:
            log.warning("%s was saved with other data or settings, so training starts afresh", path)
            return []
        log.info("Resuming from %s, after %d epochs", path, sum(stage.epochs for stage in stages))
        return stages


def _record(stage: Stage, objective: Objective, merit: float | None, gain: float) -> None:
    stage.epochs += 1
    improved = True
    if merit is not None:
        if stage.merits:
            best = stage.merits[stage.best_epoch - 1]
            improved = merit > best and merit - best >= gain - 1e-9
        stage.merits.append(float(merit))
    if improved:
        stage.best_epoch, stage.best = stage.epochs, deepcopy(objective.state_dict())
