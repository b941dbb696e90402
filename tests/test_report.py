"""The evaluation report, in Chromium: on a desk, on a phone and on paper."""

import hashlib
import io
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import oddspot
import oddspot_bench
from helpers import cli, need
from oddspot_bench.report import PICTURED

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def evaluation(model, pills):
    return oddspot_bench.evaluate(model, pills, max_escapes=0.5)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens an evaluation's report, and holds the page to raising no error and fetching nothing."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(("data:", tmp_path.as_uri())) or problems.append(request))

    def open_report(evaluation):
        page.goto(oddspot_bench.write_report(evaluation, tmp_path / "r.html").as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []


def sheets(page):
    return [" ".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def test_names_stay_text_and_the_command_sets_the_threshold_that_was_tried(model, pills, opened, tmp_path):
    folder = shutil.copytree(pills / "test", tmp_path / "test")
    (folder / "chip").rename(folder / MARKUP)
    for path in (folder / "good").iterdir():
        path.rename(path.with_name(MARKUP + path.name))
    copy = shutil.copy(model, tmp_path / "it's <!--<script>.onnx")
    page = opened(oddspot_bench.evaluate(copy, folder))
    assert page.inner_text("#escapes") == "0" and "lets 0 of 12 defective" in page.inner_text(".verdict")
    assert page.inner_text("body").count(MARKUP) >= 5 and page.title() == "Evaluation of it's <!--<script>.onnx"
    page.fill("#typed", f"{oddspot.load(copy).score(folder / 'crack/000.png').score + 0.002:.3f}".replace(".", ","))
    counts = [int(page.inner_text(id)) for id in ("#rejects", "#escapes")]
    cli(*shlex.split(page.inner_text("#command"))[1:])
    after = oddspot_bench.evaluate(copy, folder)
    assert counts == [after.false_rejects.count, after.escapes.count] and counts[1] > 0


def test_a_signature_stands_only_beside_the_model_and_its_own_threshold(evaluation, model, opened):
    page = opened(evaluation)
    page.fill("#typed", "0.9876")
    assert page.inner_text("#escapes") == "12"
    paper, checksum = sheets(page), hashlib.sha256(model.read_bytes()).hexdigest()
    (signed,) = (sheet for sheet in paper if "Signature" in sheet)
    assert f"pill.onnx at its threshold of {evaluation.threshold}" in signed and checksum in signed
    assert "Acceptance: pass" in signed and f"Escapes at {evaluation.threshold}: none" in " ".join(paper)
    assert all(checksum[:16] in sheet and "0.9876" not in sheet for sheet in paper)


def test_every_wrong_verdict_can_be_found_and_judged(evaluation, opened):
    page = opened(evaluation)
    assert page.locator("#tried-parts .escapes figure").count() == 0
    page.fill("#typed", "0.98")
    named = page.locator("#tried-parts .escapes a").all_inner_texts()
    assert sorted(named) == sorted(f"{i.kind}/{i.path.name}" for i in evaluation.images if i.kind != "good")
    page.click("#tried-parts .escapes button")
    assert page.locator("#large img").first.bounding_box()["width"] > 400
    # Even a part that passes by far shows where it is oddest.
    page.keyboard.press("Escape")
    page.click("#tried-parts .closest figure:last-child button")
    plain, tinted = (Image.open(io.BytesIO(each.screenshot())) for each in page.locator("#large .picture").all())
    assert np.abs(np.asarray(plain.resize((64, 64)), int) - tinted.resize((64, 64))).max() > 40


def test_the_threshold_steps_from_part_to_part_and_columns_say_theirs(evaluation, opened):
    page = opened(evaluation)
    for button, expected in (("#higher", 1), ("#higher", 2), ("#lower", 1), ("#lower", 0)):
        page.click(button)
        assert int(page.inner_text("#escapes")) == expected
    page.fill("#typed", "0.5")
    headings = page.locator("table").last.locator("thead th").all_inner_texts()
    assert headings[-2:] == [f"Escapes at {evaluation.threshold}", "Escapes as tried, at 0.5"]
    page.fill("#typed", "7")
    assert page.is_visible("#invalid") and page.inner_text(".control .tried") == "0.5"


def test_a_phone_breaks_no_number_and_a_long_table_keeps_its_header(evaluation, opened):
    kinds = [replace(evaluation.kinds[0], kind=f"a_long_name_for_a_kind_of_defect_{number}") for number in range(70)]
    page = opened(replace(evaluation, kinds=tuple(kinds)))
    with_table = [sheet for sheet in sheets(page) if "a_long_name" in sheet]
    assert len(with_table) > 1 and all("Kind Images AUROC" in sheet for sheet in with_table)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    lines = """cell => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    }"""
    assert set(
        page.evaluate(f"[...document.querySelectorAll('td span, td:not(:has(span), :empty, .wide)')].map({lines})")
    ) == {1}


def test_5000_images_are_all_named_but_only_some_pictured(evaluation, opened, tmp_path):
    rng = np.random.default_rng(0)
    many = [replace(image, score=image.score * rng.uniform(0.5, 1)) for image in evaluation.images * 210]
    page = opened(replace(evaluation, images=tuple(many)))
    assert (tmp_path / "r.html").stat().st_size < 2 * PICTURED * 15e3 + 100 * len(many)
    page.fill("#typed", "0.98")
    page.click("text=Show all 2520")
    assert page.locator("#tried-parts .escapes a").count() == 2520
