"""evaluate, acceptance and compare."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from scipy.ndimage import label

import oddspot
import oddspot_bench
from helpers import ENGINES, cli, python
from oddspot_bench import metrics
from oddspot_bench.acceptance import Requirement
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
    assert "has no good images" in cli("evaluate", model, tmp_path / "NG", status=1).stderr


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


def test_masks_that_are_painted_the_other_way_round_give_the_same_figures(model, pills, tmp_path):
    shutil.copytree(pills / "test", tmp_path / "test")
    for path in shutil.copytree(pills / "ground_truth", tmp_path / "ground_truth").glob("*/*"):
        Image.fromarray(np.asarray(Image.open(path)) == 0).save(path)
    usual, inverted = (oddspot_bench.evaluate(model, folder) for folder in (pills, tmp_path))
    assert (inverted.pixel_auroc, inverted.iou) == (usual.pixel_auroc, usual.iou) and usual.pixel_auroc > 0.9


@given(st.integers(0, 400), st.floats(0, 1), st.floats(0.001, 0.3))
def test_a_verdict_on_a_limit_is_an_exact_one_sided_test(total, share, limit):
    count = int(share**3 * total)
    found = Requirement.of("escapes", limit, count, total)
    assert (found.verdict == "pass") == (stats.binom.cdf(count, total, limit) <= 0.05)
    assert (found.verdict == "fail") == (stats.binom.sf(count - 1, total, limit) < 0.05)
    if count == 0:  # the rule of three
        assert found.images_needed == pytest.approx(np.log(0.05) / np.log(1 - limit), rel=0.01, abs=1)


def test_acceptance_passes_fails_or_asks_for_more_images(model, pills, tmp_path):
    def verdict(model, folder, *limits, status):
        return cli("evaluate", model, folder, *limits, status=status).stdout

    assert "Acceptance: pass" in verdict(model, pills, "--max-false-rejects", "40%", "--max-escapes", "40%", status=0)
    assert "about 59 such images" in verdict(
        model, pills, "--max-false-rejects", "40%", "--max-escapes", "5%", status=4
    )
    blind = shutil.copy(model, tmp_path)
    cli("threshold", blind, 0.98)
    assert "Acceptance: fail" in verdict(blind, pills, "--max-false-rejects", "1%", "--max-escapes", "5%", status=3)


def test_good_images_alone_give_false_rejects_and_prove_nothing_of_escapes(model, pills, tmp_path):
    folder = shutil.copytree(pills / "test/good", tmp_path / "monday")
    found = json.loads(cli("evaluate", model, folder, "--format", "json", "--report", tmp_path / "r.html").stdout)
    assert found["false_rejects"]["total"] == 12 and found["escapes"] is found["auroc"] is None
    assert oddspot_bench.evaluate(model, folder, max_escapes=0.5).acceptance.verdict == "too few images to tell"
    assert "only good images" in cli("compare", model, folder, "--plot", tmp_path / "c.png", status=1).stderr
    assert "has no label" in cli("evaluate", model, folder.rename(tmp_path / "NG"), status=1).stderr


def test_neither_training_images_nor_unreadable_ones_help_a_model_pass(model, pills, tmp_path):
    seen = oddspot_bench.evaluate(model, pills / "train", training=pills / "train", max_false_rejects=0.2)
    assert seen.acceptance.verdict == "too few images to tell"
    folder = shutil.copytree(pills / "test/good", tmp_path / "good")
    for number in range(12):
        (folder / f"torn{number}.png").write_bytes(b"torn")
    assert oddspot_bench.evaluate(model, folder, max_false_rejects=0.25).acceptance.verdict == "fail"


def test_compare_gives_one_table_and_one_plot(model, pills, tmp_path):
    printed = cli("compare", model, "drawn-pill-fast", pills / "test", "--plot", tmp_path / "c.png").stdout.splitlines()
    assert len(printed) == 3 and all(f"{engine} ms" in printed[0] for engine in ENGINES)
    assert Image.open(tmp_path / "c.png").width > 800
