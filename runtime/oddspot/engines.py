"""The inference engines, behind one interface."""

import importlib.util
import os
import queue
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from oddspot.errors import ModelError, OddspotError, brief, require
from oddspot.frames import Array
from oddspot.modelfile import ModelFile

# Both engines send telemetry unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

MAX_THREADS = 256  # more is a mistake, and an engine would start them all


class Engine(Protocol):
    """A loaded graph. `run` may be called from many threads at once."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...


class OnnxRuntime:
    def __init__(self, file: ModelFile, threads: int, *, frugal: bool = False, pooled: bool = True) -> None:
        """`frugal` halves the memory that a tiled frame holds, for a few per cent of the speed.

        Unless `pooled`, memory goes back to the system after each frame.
        """
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for a host program that imported it before us
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = not frugal
        options.enable_cpu_mem_arena = pooled
        # Otherwise idle workers burn a core each while the line waits for the next part.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(file.graph, options, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()  # it prints, and retries on the same CPU
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


class OpenVino:
    def __init__(self, file: ModelFile, threads: int) -> None:
        openvino = require("openvino", "openvino")
        core, self._tensor = openvino.Core(), openvino.Tensor
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",  # it would pick bf16 or f16 on some CPUs and shift every score
            "ENABLE_CPU_PINNING": False,  # the cores belong to the host program
        }
        self.compiled = core.compile_model(core.read_model(file.graph, file.weights or b""), "CPU", settings)
        self._outputs = [output.get_names() for output in self.compiled.outputs]
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        # A request serves one thread at a time, so there are as many as callers have ever overlapped.
        try:
            request = self._idle.get_nowait()
        except queue.Empty:
            request = self.compiled.create_infer_request()
        tensors = {name: self._tensor(_lent(value), shared_memory=True) for name, value in inputs.items()}
        values = request.infer(tensors, share_inputs=True).to_tuple()
        self._idle.put(request)
        return {name: value for names, value in zip(self._outputs, values, strict=True) for name in names}


def _lent(array: Array) -> Array:
    """The same memory, marked writable. OpenVINO only reads an input, but would copy a read-only frame first."""
    array = np.asarray(array, order="C")
    address, _ = array.__array_interface__["data"]
    owner = SimpleNamespace(__array_interface__=array.__array_interface__ | {"data": (address, False)}, keeps=array)
    return np.asarray(owner)


ENGINES: Mapping[str, Callable[[ModelFile, int], Engine]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}


def installed_engines(file: ModelFile | None = None) -> list[str]:
    """The engines on this machine, the default first; with `file`, those that can run it."""
    if file is not None and file.is_ir:
        return ["openvino"]
    return [name for name in ENGINES if importlib.util.find_spec(name)]


def open_engine(name: str, file: ModelFile, threads: int = 1) -> Engine:
    """Load a graph into an engine."""
    if name not in ENGINES:
        raise OddspotError(f"unknown engine {name!r}: choose {' or '.join(ENGINES)}")
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise OddspotError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    if file.is_ir and name != "openvino":
        raise ModelError(f"{file.name} is OpenVINO IR, which {name} cannot run: use the openvino engine")
    try:
        return ENGINES[name](file, threads)
    except OddspotError:
        raise
    except Exception as error:  # the engines' exception types share no base
        raise ModelError(f"{name} cannot load {file.name}: {brief(error)}") from error
