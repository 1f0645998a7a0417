"""Training encoders. The only package that imports PyTorch, and itself imported only when needed."""

from emitprint.errors import MissingExtraError

try:
    import onnx  # noqa: F401
    import torch  # noqa: F401
except ImportError as error:
    raise MissingExtraError("Training", "train") from error
