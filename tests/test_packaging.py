"""The two distributions as they are installed."""

import json
import os
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import oddspot
import oddspot_zoo
from helpers import ENGINES, ROOT, run

PIP = (sys.executable, "-m", "pip", "--quiet")


def test_a_wheel_holds_the_packages_without_the_studies_and_runs_outside_the_checkout(tmp_path):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for package in ROOT.glob("*/oddspot*/py.typed"):
        files = {path.relative_to(package.parents[1]) for path in package.parent.rglob("*.*") if path.suffix != ".pyc"}
        assert all((tmp_path / "site" / path).exists() for path in files if path.name != ".lock")
    assert not list((tmp_path / "site").rglob("studies"))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    pulled = run(sys.executable, "-m", "oddspot_cli", "zoo", "pull", "drawn-pill-fast", **outside)
    assert Path(pulled.strip()).is_relative_to(tmp_path)


def test_the_full_distribution_asks_for_all_that_the_runtime_does():
    full, light = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, ROOT / "runtime"))
    assert set(light["dependencies"]) < set(full["dependencies"])
    assert light["optional-dependencies"].items() <= full["optional-dependencies"].items()
    assert light["requires-python"] == full["requires-python"]


def test_the_runtime_installs_alone_in_each_way_and_scores_a_zoo_model_on_either_engine(bad, tmp_path):
    clone, python = tmp_path / "clone", tmp_path / "venv/bin/python"
    shutil.copytree(ROOT / "runtime", clone / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], ["commit", "-m", "runtime"]):
        run(*git, *command)
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone / "runtime")
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    pip = *PIP, "--python", python

    model = oddspot_zoo.pull("drawn-pill-fast")
    expected = oddspot.load(model).score(bad)
    code = "import sys, oddspot; r = oddspot.load(*sys.argv[2:]).score(sys.argv[1]); print(r.score, len(r.defects))"
    for source in (
        f"{clone}/runtime[openvino]",
        next(tmp_path.glob("*.whl")),
        f"git+{clone.as_uri()}#subdirectory=runtime",
    ):
        run(*pip, "install", "--no-compile", source)
        for engine in ENGINES:
            score, defects = run(python, "-I", "-c", code, bad, model, engine).split()
            assert (float(score), int(defects)) == (pytest.approx(expected.score, abs=1e-3), len(expected.defects))
        run(*pip, "uninstall", "--yes", "oddspot-runtime")

    listing = run(sys.executable, "-m", "pip", "--python", python, "list", "--format", "json")
    installed = {package["name"].lower() for package in json.loads(listing)}
    unwanted = {"torch", "keras", "onnx", "scipy", "matplotlib", "requests", "urllib3", "click", "safetensors"}
    assert "onnxruntime" in installed and not installed & unwanted and len(installed) <= 12
