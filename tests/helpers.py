import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import stats

import oddspot
from oddspot_cli.main import main

ENGINES = ("onnxruntime", "openvino")
ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/fixtures"
CLI = (sys.executable, "-m", "oddspot_cli")


def need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("ODDSPOT_NO_SKIPS") else pytest.skip)(reason)


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120, **options)


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def save(folder, frames, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame.squeeze()).save(folder / f"{number:03}{suffix}", compress_level=1)
    return folder


def link(folder, paths):
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    for number, path in enumerate(paths, first):
        (folder / f"{number:03}{path.suffix}").symlink_to(path)
    return folder


def product(folder):
    """A real product's training images, good test images and defective ones."""
    tests = sorted(folder.glob("test/*/*"))
    good = [path for path in tests if path.parent.name == "good"]
    return sorted(folder.glob("train/good/*")), good, [path for path in tests if path not in good]


def rejected(model, frames):
    detector = oddspot.load(model)
    return sum(detector.score(frame).is_anomalous for frame in frames)


def allowed(good, rate=0.02):
    """The most false rejects among so many good frames that a true `rate` gives nineteen times in twenty."""
    return int(stats.binom.ppf(0.95, good, rate))


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def noisy(frame, rng, levels=1.5):
    return (frame + rng.normal(0, levels, frame.shape)).round().clip(0, 255).astype(np.uint8)


def bare(path, engine, inputs):
    """A file's outputs by name, with nothing of oddspot in between."""
    if engine == "onnxruntime":
        session = onnxruntime.InferenceSession(str(path))
        feed = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
        return dict(zip((port.name for port in session.get_outputs()), session.run(None, feed), strict=True))
    compiled = openvino.Core().compile_model(str(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return {name: value for port, value in compiled(list(inputs)).items() for name in port.get_names()}


def texture(rng, height, width, channels=3):
    """Fine grey noise, like paper."""
    return np.repeat(rng.integers(140, 170, (height, width, 1), np.uint8), channels, 2)


def dotted(frame, x, y, size=12, level=0):
    marked = frame.copy()
    marked[max(0, y - size // 2) : y + size // 2, max(0, x - size // 2) : x + size // 2] = level
    return marked


def covers(box, x, y):
    return box.x <= x <= box.x + box.width and box.y <= y <= box.y + box.height


def peak(result):
    y, x = np.unravel_index(result.heatmap.argmax(), result.heatmap.shape)
    return x, y
