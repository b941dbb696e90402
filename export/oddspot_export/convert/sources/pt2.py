"""Open a `torch.export` archive without running anything in it.

`torch.export.load` unpickles several parts of an archive, loads compiled libraries from it, and evaluates strings
of its graph as Python. So it is given a new archive, of plain tensors and a graph whose every string is vetted.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from oddspot.modelfile import MAX_MODEL_BYTES
from oddspot_export.errors import ExportError

_GRAPH = "models/model.json"
_CONFIGS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_RAW = re.compile(r"archive_format|archive_version|byteorder|\.data/version|data/(weights/weight|constants/tensor)_\d+")
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims)\.(?!from_file|save|_print)\w+\.\w+|torch\.ops\.higher_order\.(cond|wrap_with_\w+)"
    r"|_operator\.(getitem|add|sub|mul|neg|floordiv|truediv|mod|pow|eq|ne|lt|le|gt|ge|and_|or_)"
    r"|torch\.sym_(int|float|max|min|not|ite)|math\.(ceil|floor|trunc)"
)
# Sizes are written as sympy constructors. With no dot but a number's and no other names, they reach nothing else.
_SIZE = re.compile(
    r"(?:(?:Symbol|Integer|Rational|Float|Add|Mul|Pow|Max|Min|Mod|PythonMod|FloorDiv|CeilDiv|CleanDiv|IntTrueDiv"
    r"|FloorToInt|CeilToInt|TruncToInt|ToFloat|FloatTrueDiv|Equality|Unequality|(?:Strict)?(?:Greater|Less)Than)\("
    r"|'[a-z]{1,2}\d+'|'-?\d+\.\d+'|[a-z]+=(?:True|False|\d+)|-?\d+|[), ])*+"
)
_NAME = re.compile(r"[\w.]*")  # names are pasted into generated Python
_CONTAINERS = {None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict"}
_UNUSED: dict[str, Any] = {"guards_code": [], "metadata": {}, "namedtuple_fields": {}}


def load_program(path: Path) -> torch.export.ExportedProgram:
    clean = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(clean, "w") as copy:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if sum(member.file_size for member in members.values()) > MAX_MODEL_BYTES:
            raise ExportError(f"{path} is over the limit of {MAX_MODEL_BYTES >> 20} MiB")
        if not members.keys() >= {_GRAPH, *_CONFIGS}:
            raise ExportError(f"{path} is not a torch.export program with plain weights: save it again with torch 2.16")
        for name, member in members.items():
            data = archive.read(member)
            if name == _GRAPH:
                data = json.dumps(_vetted(json.loads(data), "", path)).encode()
            elif name in _CONFIGS:
                for key, payload in json.loads(data)["config"].items():
                    plain = _RAW.fullmatch(f"{name.rpartition('/')[0]}/{payload['path_name']}")
                    _check(bool(plain and _NAME.fullmatch(key)) and not payload["use_pickle"], path, "a pickle", key)
            elif not _RAW.fullmatch(name):
                continue
            copy.writestr(f"program/{name}", data)
        copy.writestr("program/data/sample_inputs/model.pt", b"")
    clean.seek(0)
    return torch.export.load(clean)


def _vetted(value: Any, key: str, path: Path) -> Any:
    if key in _UNUSED:
        return _UNUSED[key]
    if isinstance(value, dict):
        for name in value:
            _check(bool(re.fullmatch(r"[\w.*+ -]*", name)), path, "the name", name)
        return {name: _vetted(inner, name, path) for name, inner in value.items()}
    if isinstance(value, list):
        return [_vetted(inner, key, path) for inner in value]
    if not isinstance(value, str):
        return value
    if key in ("in_spec", "out_spec"):
        return json.dumps([1, _plain_structure(json.loads(value)[1], path)])
    if key in ("target", "as_operator"):
        _check(bool(_OPERATOR.fullmatch(value)), path, "the operator", value)
    elif key == "expr_str":
        _check(bool(_SIZE.fullmatch(value)), path, "the expression", value)
    else:
        _check(
            bool(re.fullmatch(r"[\w.,>+ -]*" if key in ("as_string", "torch_version") else _NAME, value)),
            path,
            "the text",
            value,
        )
    return value


def _plain_structure(spec: dict[str, Any], path: Path) -> dict[str, Any]:
    """How inputs or outputs nest. Other containers would be imported by name, so they become tuples."""
    children = [_plain_structure(child, path) for child in spec["children_spec"]]
    if spec["type"] not in _CONTAINERS:
        return {"type": "builtins.tuple", "context": "null", "children_spec": children}
    for name in json.loads(spec["context"] or "null") or ():
        _check(isinstance(name, str | int) and bool(_NAME.fullmatch(str(name))), path, "the key", str(name))
    return {"type": spec["type"], "context": spec["context"], "children_spec": children}


def _check(harmless: bool, path: Path, kind: str, text: str) -> None:
    if not harmless:
        raise ExportError(
            f"{path} holds {kind} {text[:80]!r}, which could run code when loaded: "
            "if you trust it, load it in Python and pass the program to oddspot_export.export"
        )
