"""Static INT8 quantisation of a graph's convolutions, and what it gains on this CPU."""

import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from oddspot.engines import installed_engines, open_engine
from oddspot.errors import brief
from oddspot.frames import Array
from oddspot.modelfile import ModelFile
from oddspot_export.errors import ExportError
from oddspot_export.graph.builder import true_inputs
from oddspot_export.quiet import quiet

SHARES = (0.82, 0.7, 0.5, 0.25, 0.1)  # of the convolutions: a detector tries each in turn until the gate passes
WORTHWHILE = 1.05  # a smaller speed-up is within the noise of timing
MIN_RUNS, MAX_RUNS, TIMING_S = 3, 60, 1.0


def quantise(model: onnx.ModelProto, inputs: Sequence[Array], share: float = SHARES[0]) -> onnx.ModelProto:
    """With the last `share` of the convolutions in INT8. Rounding in the first ones does the most harm."""
    from onnxruntime import quantization  # slow to import

    model = onnx.ModelProto.FromString(model.SerializeToString())
    for number, node in enumerate(model.graph.node):
        node.name = f"n{number}"
    convs = [number for number, node in enumerate(model.graph.node) if node.op_type == "Conv"]
    if not convs:
        raise ExportError("the model has no convolution, so INT8 has nothing to speed up")
    nodes = model.graph.node[convs[-max(1, round(share * len(convs)))] : convs[-1] + 2]
    feeds = ({true_inputs(model.graph)[0].name: value} for value in inputs)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    try:
        with quiet(), tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            quantization.quantize_static(
                source,
                target,
                Reader(),
                op_types_to_quantize=["Conv", "Clip", "Relu", "Add"],
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                reduce_range=True,  # full-range weights saturate on CPUs without VNNI
                activation_type=quantization.QuantType.QUInt8,
            )
            return onnx.load(target)
    except Exception as error:  # the quantiser raises many types
        raise ExportError(f"cannot quantise the model: {brief(error)}") from error


def speed_note(fp32: ModelFile, int8: ModelFile, feed: Mapping[str, Array]) -> str:
    """Both files timed in turns on each engine."""
    findings = []
    for name in installed_engines(int8):
        engines = open_engine(name, fp32), open_engine(name, int8)
        times: tuple[list[float], list[float]] = [], []
        while len(times[0]) < MIN_RUNS or (len(times[0]) < MAX_RUNS and sum(times[0]) < TIMING_S):
            for engine, samples in zip(engines, times, strict=True):
                start = time.perf_counter()
                engine.run(feed)
                samples.append(time.perf_counter() - start)
        before, after = (1e3 * statistics.median(samples[1:]) for samples in times)
        gain = f"{before / after:.2f} times as fast" if before / after >= WORTHWHILE else "no speed-up"
        findings.append(f"{name} {before:.2f} ms to {after:.2f} ms, {gain}")
    return f"INT8 on this CPU: {'; '.join(findings)}."
