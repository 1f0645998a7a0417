"""A trained encoder: an ONNX graph and the JSON card that says how to use it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Model:
    content: bytes  # the whole model file

    @classmethod
    def read(cls, path: str | Path) -> Model:
        return cls(Path(path).read_bytes())

    def write(self, path: str | Path) -> None:
        Path(path).write_bytes(self.content)
