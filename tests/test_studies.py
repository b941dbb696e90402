"""The benchmarks cannot report what older code or other images gave."""

import re
import shutil

import pytest

from helpers import ROOT
from studies import fingerprint, tables
from studies.bench import Bench, Run


def test_the_fingerprint_follows_the_code_but_not_its_comments(tmp_path):
    def of(name, text):
        (tmp_path / name / "heads").mkdir(parents=True)
        (tmp_path / name / "heads/head.py").write_text(text)
        return fingerprint.of_code((tmp_path / name,))

    assert of("a", "FLOOR = 0.2") == of("b", "FLOOR = 0.2  # why") != of("c", "FLOOR = 0.3")
    assert {path.name for path in fingerprint.TRAINING_CODE} == {"oddspot", "oddspot_export", "oddspot_zoo"}


def test_a_kept_model_serves_only_the_same_code_images_and_settings(pills, bad, tmp_path, monkeypatch):
    bench, folder = Bench(tmp_path, tmp_path), shutil.copytree(pills / "test/good", tmp_path / "pill/train")
    places = [bench.path(Run(folder)), bench.path(Run(folder)), bench.path(Run(folder, seed=1))]
    shutil.copy(bad, folder / "000.png")
    places.append(bench.path(Run(folder)))
    monkeypatch.setattr(fingerprint, "of_code", lambda: "changed")
    places.append(bench.path(Run(folder)))
    assert places[0] == places[1] and len(set(places)) == 4


@pytest.mark.parametrize("page", tables.PAGES, ids=str)
def test_the_pages_show_the_recorded_results(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text, recorded = page.read_text("utf-8"), list(tables.recorded())
    markers = set(re.findall(r"<!-- (\S+) -->", text))
    assert markers and markers <= {table.name for table in recorded}
    assert tables.filled(text, recorded) == text != tables.filled(text, [tables.Table(markers.pop(), ["other"], [])])
