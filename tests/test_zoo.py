"""The built-in zoo, publishing, and downloads from a real server on loopback."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import ENGINES, FIXTURES, cli
from oddspot_bench import evaluate
from oddspot_zoo import DownloadError, ZooError, downloads, list_entries, publish, pull
from oddspot_zoo.catalogue.index import SHELF
from oddspot_zoo.recipes.table import RECIPES
from studies.shelf import DETECTORS, images_for

SMALL = FIXTURES / "format-1.onnx"


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, after going through the server's list of faults for model files."""

    def do_GET(self):
        self.server.seen.append((self.path, self.headers.get("Authorization")))
        self.path = self.path.replace("/plant/zoo/resolve/main", "")
        if not (self.server.faults and self.path.endswith(".onnx")):
            return super().do_GET()
        fault, data = self.server.faults.pop(0), SMALL.read_bytes()
        self.send_response(500 if fault == "error" else 200)
        self.send_header("Content-Length", len(data) * (2 if fault == "too long" else 1))
        self.end_headers()
        self.wfile.write({"wrong": data[::-1], "too long": 2 * data}.get(fault, data[:1000]))
        time.sleep(1 if fault == "stall" else 0)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ODDSPOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "RETRY_PAUSE_S", 0)
    monkeypatch.setattr(downloads, "TIMEOUT_S", 0.4)
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path, cache):
    publish([SMALL], tmp_path / "zoo", name="cap")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "zoo")) as httpd:
        httpd.faults, httpd.seen, httpd.url = [], [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.02,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_the_built_in_zoo_has_every_method_and_kind():
    entries = json.loads(cli("zoo", "list", "--format", "json").stdout)
    assert {entry["kind"] for entry in entries} == {"detector", "backbone", "teacher"}
    assert all(entry["licence"] for entry in entries)
    shown = {entry["recipe"] for entry in entries if entry["kind"] == "detector" and entry["sha256"]}
    assert shown == set(RECIPES) - {"fine"}  # which is `fast`'s heads at two scales
    assert sum(path.stat().st_size for path in SHELF.rglob("*")) < 30e6
    assert "oddspot train" in cli("zoo", "pull", "thz-food", status=1).stderr
    assert "drawn-pill-fast" in cli("info", "no-such-name", status=1).stderr
    assert "not a detector" in cli("info", "pdn-cpu", status=1).stderr


@pytest.mark.parametrize("name", DETECTORS)
def test_each_zoo_detector_verifies_and_scores_as_its_card_says(name, data, tmp_path):
    entry = next(entry for entry in list_entries() if entry.name == name)
    assert list(oddspot_export.verify(pull(name))) == list(ENGINES)
    result = evaluate(name, images_for(name, data, tmp_path), pixels=False)
    card = pull(name).with_suffix(".md").read_text()
    assert result.auroc == pytest.approx(entry.auroc, abs=0.002) and result.sentence in card and entry.sha256 in card


def test_a_name_works_wherever_a_path_does(good, bad, tmp_path):
    assert "REJECT" in cli("score", "drawn-pill-fast", bad).stdout
    assert "p50" in cli("profile", "drawn-pill-fast", "--runs", "3", "--engine", "onnxruntime").stdout
    assert not oddspot_zoo.load("drawn-pill-fast").score(good).is_anomalous
    assert "take a copy" in cli("threshold", "drawn-pill-fast", "0.5", status=1).stderr
    cli("zoo", "pull", "drawn-pill-fast", "-o", tmp_path / "mine.onnx")
    assert oddspot.read_info(tmp_path / "mine.onnx").recipe == "fast"


def test_a_new_version_never_destroys_the_old(cache, tmp_path, monkeypatch):
    model, zoo = shutil.copy(SMALL, tmp_path / "模型.onnx"), tmp_path / "zoo"
    for threshold, version in ((0.3, 1), (0.3, 1), (0.4, 2)):
        oddspot_export.set_threshold(model, threshold)
        assert cli("zoo", "publish", model, "--to", zoo).stdout.startswith(f"模型@{version}")
    monkeypatch.setenv("ODDSPOT_ZOO", str(zoo))
    assert [oddspot_zoo.load(name).threshold for name in ("模型", "模型@1")] == [0.4, 0.3]
    assert [len(list_entries(all_versions=every)) for every in (False, True)] == [1, 2]
    (zoo / "catalogue.json").unlink()
    assert publish([model], zoo)[0].version == 3


def test_publishers_at_once_lose_nothing_and_a_bad_model_publishes_nothing(cache, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: publish([SMALL], tmp_path / "zoo", name=f"m{number}"), range(8)))
    with pytest.raises(oddspot.ModelError):
        publish([SMALL, tmp_path / "missing.onnx"], tmp_path / "zoo")
    assert len(list_entries(tmp_path / "zoo")) == 8


@pytest.mark.parametrize("fault", ["cut off", "stall", "wrong", "too long", "error"])
def test_a_download_is_retried_and_lands_whole_or_not_at_all(server, cache, fault):
    server.faults += [fault] * downloads.ATTEMPTS
    with pytest.raises(DownloadError, match=r"copy it to .*cap-1\.onnx"):
        pull("cap", source=server.url)
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["catalogue.json"]
    server.faults.append(fault)
    assert pull("cap", source=server.url).read_bytes() == SMALL.read_bytes()


def test_pulls_at_once_and_a_damaged_cache(server):
    reports = []
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(
            pool.map(lambda _: pull("cap", None, server.url, lambda *report: reports.append(report)), range(4))
        )
    assert max(report[1:] for report in reports) == (SMALL.stat().st_size,) * 2
    path.write_bytes(b"rot")
    assert pull("cap", source=server.url).read_bytes() == SMALL.read_bytes()


def test_offline_a_cached_model_works_and_a_missing_one_says_what_to_copy_where(server, tmp_path):
    publish([SMALL], tmp_path / "zoo", name="other")
    cached = pull("cap", source=server.url)
    server.shutdown()
    server.server_close()
    assert pull("cap", source=server.url) == cached
    with pytest.raises(DownloadError, match="copy it to") as error:
        pull("other", source=server.url)
    target = Path(shutil.copy(SMALL, str(error.value).rpartition("copy it to ")[2]))
    assert pull("other", source=server.url) == target


def test_a_hugging_face_repository_and_its_token(server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    pull("cap", source=server.url)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    pull("cap", source="hf://plant/zoo")
    tokens = {path: token for path, token in server.seen if path.endswith(".onnx")}
    assert tokens == {"/cap/cap-1.onnx": None, "/plant/zoo/resolve/main/cap/cap-1.onnx": "Bearer made-up"}
    assert all(path.startswith("/plant/zoo/") for path, token in server.seen if token)


@pytest.mark.parametrize(
    "change",
    [{"name": name} for name in ("../cap", "/tmp/cap", "..", "a\\b", "C:cap", "")]
    + [{"version": "../1"}, {"sha256": "x"}, {"size": 1 << 40}, {"kind": None}],
    ids=str,
)
def test_a_catalogue_cannot_write_outside_the_cache(cache, tmp_path, change):
    publish([SMALL], tmp_path / "zoo")
    index = json.loads((tmp_path / "zoo/catalogue.json").read_text())
    index["entries"][0] |= change
    (tmp_path / "zoo/catalogue.json").write_text(json.dumps(index))
    with pytest.raises(ZooError, match="not a valid catalogue"):
        pull(index["entries"][0]["name"], source=tmp_path / "zoo")
    assert not cache.exists()
