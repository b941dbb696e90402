"""As much of ONNX's schema as the runtime reads: the metadata, and every place where a tensor can lie.

The `onnx` package would add tens of megabytes to an install, and triple the time to a first verdict.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# For each message, its fields as number: (name, type). The numbers are ONNX's own; a type in a list is repeated.
MESSAGES: dict[str, dict[int, tuple[str, str | list[str]]]] = {
    "ModelProto": {
        7: ("graph", "GraphProto"),
        14: ("metadata_props", ["StringStringEntryProto"]),
        20: ("training_info", ["TrainingInfoProto"]),
        25: ("functions", ["FunctionProto"]),
    },
    "GraphProto": {
        1: ("node", ["NodeProto"]),
        5: ("initializer", ["TensorProto"]),
        12: ("output", ["ValueInfoProto"]),
        15: ("sparse_initializer", ["SparseTensorProto"]),
    },
    "NodeProto": {5: ("attribute", ["AttributeProto"])},
    "AttributeProto": {
        5: ("t", "TensorProto"),
        6: ("g", "GraphProto"),
        10: ("tensors", ["TensorProto"]),
        11: ("graphs", ["GraphProto"]),
        22: ("sparse_tensor", "SparseTensorProto"),
        23: ("sparse_tensors", ["SparseTensorProto"]),
    },
    "FunctionProto": {7: ("node", ["NodeProto"]), 11: ("attribute_proto", ["AttributeProto"])},
    "TrainingInfoProto": {1: ("initialization", "GraphProto"), 2: ("algorithm", "GraphProto")},
    "SparseTensorProto": {1: ("values", "TensorProto"), 2: ("indices", "TensorProto")},
    "TensorProto": {13: ("external_data", ["StringStringEntryProto"]), 14: ("data_location", "int32")},
    "StringStringEntryProto": {1: ("key", "string"), 2: ("value", "string")},
    "ValueInfoProto": {},
}

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "int32": _Field.TYPE_INT32}


def parse_outline(data: bytes) -> Any:
    """An ONNX model with the fields of `MESSAGES` alone."""
    return _model_class().FromString(data)


@cache
def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto")
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (name, kind) in fields.items():
            label = _Field.LABEL_REPEATED if isinstance(kind, list) else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            kind = kind[0] if isinstance(kind, list) else kind
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()  # our own, so that a host's `onnx` is left alone
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ModelProto"))
