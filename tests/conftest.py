import os
from pathlib import Path

# Before either engine is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ.pop("ODDSPOT_ZOO", None)
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")

import hypothesis
import pytest

import oddspot
import oddspot_zoo
from helpers import ENGINES, need
from oddspot_zoo.demo.drawn import draw_product

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    need("ODDSPOT_DATA" in os.environ, "set ODDSPOT_DATA to the folder of real images")
    return Path(os.environ["ODDSPOT_DATA"])


@pytest.fixture(scope="session")
def pills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pills")
    draw_product("pill", folder, train=60, good=12, each=3)
    return folder


@pytest.fixture(scope="session")
def model(pills, tmp_path_factory):
    return oddspot_zoo.train(pills / "train", tmp_path_factory.mktemp("model") / "pill.onnx").path


@pytest.fixture(scope="session", params=ENGINES)
def detector(model, request):
    return oddspot.load(model, request.param)


@pytest.fixture(scope="session")
def good(pills):
    return pills / "test/good/000.png"


@pytest.fixture(scope="session")
def bad(pills):
    return pills / "test/speck/000.png"
