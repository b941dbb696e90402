"""evaluate, its report, and compare."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import stats
from scipy.ndimage import label

import oddspot
import oddspot_bench
from helpers import ENGINES, cli, need, python
from oddspot_bench import metrics
from oddspot_bench.testset import read_test_set

scores = st.lists(st.integers(0, 8), min_size=1, max_size=30).map(np.array)


@given(scores, scores)
def test_auroc_and_best_f1_by_their_definitions(good, bad):
    area = metrics.auroc(good, bad)
    assert area == pytest.approx(np.mean((bad[:, None] > good) + (bad[:, None] == good) / 2))
    f1 = [2 * (bad > cut).sum() / ((bad > cut).sum() + (good > cut).sum() + len(bad)) for cut in range(-1, 9)]
    assert (metrics.best_f1(good, bad), metrics.f1_at(good, bad, 3)) == pytest.approx((max(f1), f1[4]))
    assert np.trapezoid(*metrics.roc(good, bad)[::-1]) == pytest.approx(area)
    low, high = metrics.auroc_interval(area, len(good), len(bad))
    assert 0 <= low <= area <= high <= 1 and low < high


def test_the_intervals_hold_what_they_claim():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(2 / 2**0.5)
    areas = (metrics.auroc(rng.normal(0, 1, 20), rng.normal(2, 1, 40)) for _ in range(300))
    assert np.mean([low <= truth <= high for low, high in (metrics.auroc_interval(a, 20, 40) for a in areas)]) > 0.93
    assert metrics.Rate.of(np.arange(40) < 3).interval == pytest.approx(
        stats.binomtest(3, 40).proportion_ci(method="wilson")
    )


def test_pixel_figures_equal_a_direct_computation(model, pills):
    detector, sound, regions = oddspot.load(model), [], []
    for image in read_test_set(pills):
        heat = detector.score(image.path).heatmap
        parts, count = label(np.asarray(Image.open(image.mask)) if image.mask else 0 * heat, np.ones((3, 3)))
        sound.append(heat[parts == 0])
        regions += [heat[parts == number] for number in range(1, count + 1)]
    sound, defective = np.concatenate(sound), np.concatenate(regions)
    cuts = np.quantile(sound, 1 - (np.arange(3000) + 0.5) / 10_000)
    result = oddspot_bench.evaluate(model, pills / "test")
    assert result.aupro == pytest.approx(np.mean([(region[:, None] > cuts).mean() for region in regions]), abs=1e-3)
    pairs = len(sound) * len(defective)
    assert result.pixel_auroc == pytest.approx(stats.mannwhitneyu(defective, sound).statistic / pairs, abs=1e-3)


def test_ok_and_ng_folders_give_the_same_as_the_mvtec_layout(model, pills, tmp_path):
    shutil.copytree(pills / "test", tmp_path / "NG")
    shutil.move(tmp_path / "NG/good", tmp_path / "OK")
    plain, mvtec = (json.loads(cli("evaluate", model, each, "--format", "json").stdout) for each in (tmp_path, pills))
    assert all(plain[key] == mvtec[key] for key in ("auroc", "false_rejects", "escapes", "f1", "kinds"))
    assert [kind["kind"] for kind in plain["kinds"]] == ["chip", "crack", "speck", "stain"]
    assert plain["aupro"] is None and mvtec["masks"] == 12
    assert "needs both good" in cli("evaluate", model, tmp_path / "NG", status=1).stderr


def test_leaks_and_unreadable_images_are_reported(model, pills, tmp_path):
    folder = shutil.copytree(pills / "test", tmp_path / "test")
    Image.open(pills / "train/good/007.png").save(folder / "good/renamed.bmp")
    (folder / "good/torn.png").write_bytes(b"torn")
    result = cli("evaluate", model, folder, "--train", pills / "train", status=1)
    assert " of 13 good parts" in result.stdout and "Best possible F1" in result.stdout
    (leak,), (error,) = ([line for line in result.stderr.splitlines() if name in line] for name in ("renamed", "torn"))
    assert "Also a training image" in leak and "Not inspected" in error


def test_evaluating_without_masks_imports_nothing_slow(model, pills):
    code = "import sys, oddspot_bench; oddspot_bench.evaluate(*sys.argv[1:], pixels=False); print(*sys.modules)"
    imported = set(python(code, model, pills).stdout.split())
    assert "numpy" in imported and not imported & {"scipy", "onnx", "matplotlib", "requests", "jinja2"}


def test_the_report_in_chromium(model, pills, tmp_path):
    need(shutil.which("chromium"), "needs chromium on PATH")
    name = "<img src=x onerror=document.title=1>"
    folder = shutil.copytree(pills / "test", tmp_path / "test")
    (folder / "chip").rename(folder / name)
    for path in (folder / "good").iterdir():
        path.rename(path.with_name(name + path.name))
    copy = shutil.copy(model, tmp_path / "it's <!--<script>.onnx")
    cli("evaluate", copy, folder, "--report", tmp_path / "r.html")
    middle = oddspot.load(copy).score(folder / "crack/000.png").score + 0.002
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.inner_text("#escapes") == "0" and "lets 0 of 12 defective" in page.inner_text(".verdict")
        assert page.inner_text("body").count(name) >= 7 and page.locator("img").count() == 24
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        page.locator("#slider").fill(str(round(middle, 3)))
        counts, command = [int(page.inner_text(id)) for id in ("#rejects", "#escapes")], page.inner_text("#command")
        assert page.pdf().count(b"/Type /Page\n") <= 3
    assert not problems and [url for url in requests if not url.startswith("data:")] == [(tmp_path / "r.html").as_uri()]
    cli(*shlex.split(command)[1:])
    after = oddspot_bench.evaluate(copy, folder)
    assert counts == [after.false_rejects.count, after.escapes.count] and counts[1] > 0


def test_the_report_stays_small_for_5000_images(model, pills, tmp_path):
    result = oddspot_bench.evaluate(model, pills, pixels=False)
    rng = np.random.default_rng(0)
    many = [replace(image, score=image.score * rng.uniform(0.5, 1)) for image in result.images * 210]
    few, all_ = (
        oddspot_bench.write_report(replace(result, images=images), tmp_path / "r.html").stat().st_size
        for images in (result.images, many)
    )
    assert few < 24 * 15e3 and all_ - few < 25 * len(many)  # 24 thumbnails, and then only a number for each image


def test_compare_gives_one_table_and_one_plot(model, pills, tmp_path):
    printed = cli("compare", model, "drawn-pill-fast", pills / "test", "--plot", tmp_path / "c.png").stdout.splitlines()
    assert len(printed) == 3 and all(f"{engine} ms" in printed[0] for engine in ENGINES)
    assert Image.open(tmp_path / "c.png").width > 800
