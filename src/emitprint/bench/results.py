"""What one recipe did in one run, and the folder that keeps results and trained models between restarts."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from emitprint.bench.scoring import Figures
from emitprint.encoders.model import Model
from emitprint.io.atomic import replacing

_KEY_IN_NAME = 16


@dataclass(frozen=True)
class Heading:
    """All that is known before the run."""

    run: str
    recipe: str
    key: str  # changes with the settings, the data, emitprint's version and the recipe's source file
    seed: int
    simulated: bool
    data_hash: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Result(Heading):
    versions: dict[str, str]
    devices: dict[str, list[str]]  # enrolled and strangers
    packets: dict[str, int]
    metrics: Figures
    shifts: dict[str, Figures]
    discovery: Figures
    cost: Figures
    curves: dict[str, list[float]]
    warnings: list[str]


@dataclass(frozen=True)
class Trained:
    model: Model
    seconds: float


class Folder:
    """Files are named by their key, so that other settings never overwrite a finished run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def result(self, heading: Heading) -> Result | None:
        with suppress(OSError, msgspec.DecodeError):
            result = msgspec.json.decode(self._result_path(heading).read_bytes(), type=Result)
            return result if result.key == heading.key else None
        return None

    def keep_result(self, result: Result) -> None:
        with replacing(self._result_path(result)) as file:
            file.write(msgspec.json.format(msgspec.json.encode(result), indent=1))

    def model(self, key: str) -> Trained | None:
        path = self._model_path(key)
        with suppress(OSError, msgspec.DecodeError):
            seconds, digest = msgspec.json.decode(
                path.with_suffix(".json").read_bytes(), type=tuple[float, str]
            )
            content = path.read_bytes()
            return Trained(Model(content), seconds) if hashlib.sha256(content).hexdigest() == digest else None
        return None

    def keep_model(self, key: str, trained: Trained) -> None:
        path = self._model_path(key)
        trained.model.write(path)
        with replacing(path.with_suffix(".json")) as file:
            file.write(
                msgspec.json.encode([trained.seconds, hashlib.sha256(trained.model.content).hexdigest()])
            )

    def _result_path(self, heading: Heading) -> Path:
        name = f"{file_name(heading.recipe)}-{heading.key[:_KEY_IN_NAME]}.json"
        return self.path / "runs" / file_name(heading.run) / name

    def _model_path(self, key: str) -> Path:
        return self.path / "models" / f"{key[:_KEY_IN_NAME]}.model"


def key_of(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:120] or "-"
