"""The part of the ONNX format that a model may use, with the field numbers of onnx.proto.

Whatever is not listed is dropped on reading, so ONNX Runtime never meets a file name or a function.
The `onnx` package would keep all that, and takes half a second to import.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

# A field's number and type; a list of the type where it repeats.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Model": {"ir_version": (1, "int64"), "graph": (7, "Graph"), "opset_import": (8, ["Opset"])},
    "Opset": {"domain": (1, "bytes"), "version": (2, "int64")},
    "Graph": {
        "node": (1, ["Node"]),
        "name": (2, "bytes"),
        "initializer": (5, ["Tensor"]),
        "input": (11, ["Port"]),
        "output": (12, ["Port"]),
    },
    "Node": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "name": (3, "bytes"),
        "op_type": (4, "string"),
        "attribute": (5, ["Attribute"]),
        "domain": (7, "string"),
    },
    "Attribute": {
        "name": (1, "string"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "s": (4, "bytes"),
        "t": (5, "Tensor"),
        "g": (6, "Graph"),
        "floats": (7, ["float"]),
        "ints": (8, ["int64"]),
        "strings": (9, ["bytes"]),
        "tp": (14, "Type"),
        "type": (20, "int32"),
    },
    "Tensor": {
        "dims": (1, ["int64"]),
        "data_type": (2, "int32"),
        "float_data": (4, ["float"]),
        "int32_data": (5, ["int32"]),
        "int64_data": (7, ["int64"]),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
        "double_data": (10, ["double"]),
        "uint64_data": (11, ["uint64"]),
        "data_location": (14, "int32"),  # read only to say why such a tensor is refused
    },
    "Port": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType"), "sequence": (4, "Holder"), "optional": (9, "Holder")},
    "Holder": {"elem_type": (1, "Type")},
    "TensorType": {"elem_type": (1, "int32"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, ["Dimension"])},
    "Dimension": {"dim_value": (1, "int64"), "dim_param": (2, "bytes")},
}


def _model_type() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="network.proto")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, (number, kind) in fields.items():
            single, label = (
                (kind[0], "LABEL_REPEATED") if isinstance(kind, list) else (kind, "LABEL_OPTIONAL")
            )
            field = message.field.add(name=name, number=number, label=label)
            if single in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{single}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{single.upper()}")
    return message_factory.GetMessages([file])["Model"]


_Model = _model_type()


def read_model(content: bytes) -> Any:
    """A ModelProto of the listed fields alone. Raises ValueError if `content` is none, or reaches outside."""
    try:
        model = _Model.FromString(content)
    except DecodeError as error:
        raise ValueError("is not an ONNX graph") from error
    model.DiscardUnknownFields()
    _check_graph(model.graph)
    return model


def _check_graph(graph: Any) -> None:
    _check_tensors(graph.initializer)
    for node in graph.node:
        # ONNX Runtime's own operators can name a file, and StringNormalizer names a locale to load.
        if node.domain not in ("", "ai.onnx") or node.op_type == "StringNormalizer":
            raise ValueError(
                f"uses the operator {node.op_type!r} of {node.domain or 'ai.onnx'!r}, which is not allowed"
            )
        for attribute in node.attribute:
            _check_tensors([attribute.t])
            if attribute.HasField("g"):
                _check_graph(attribute.g)


def _check_tensors(tensors: Iterable[Any]) -> None:
    if any(tensor.data_location for tensor in tensors):
        raise ValueError("refers to data in another file, which is not allowed")
