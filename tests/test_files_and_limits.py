"""Nothing of the user's is lost, nothing is left lying about, and limits come before the cost."""

import os
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from PIL import Image

import oddspot
import oddspot_zoo
from helpers import CLI, cli, python
from oddspot.folders import find_images
from oddspot_export import files


def test_no_command_writes_over_its_input(model, pills, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(pills, tmp_path / "pills"))
    monkeypatch.setenv("ODDSPOT_CACHE", str(tmp_path / "cache"))
    mask, image = "ground_truth/speck/000_mask.png", "test/good/000.png"
    shutil.copy(image, f"{image}.overlay.png")
    oddspot_zoo.publish([model], "zoo")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for command in (
        ("preview", "train", "--mask", mask, "-o", mask),
        ("preview", ".", "-o", image),
        ("compare", model, ".", "--plot", image),
        ("compare", model, "test", "--plot", mask),
        ("train", "test/good", "-o", "m.onnx", "--recipe", "efficientad-adm", "--maps", image),
        ("score", model, image, f"{image}.overlay.png", "--overlays", "test/good"),
        ("zoo", "pull", "pill", "--source", "zoo", "-o", "zoo/pill/pill-1.onnx"),
    ):
        assert "also an input" in cli(*command, status=1).stderr
    assert "checkpoint" in cli("train", "train", "-o", "run/network.onnx", "--checkpoint", "run", status=1).stderr
    assert all(path.read_bytes() == data for path, data in before.items())


@pytest.mark.parametrize("command", ["train", "export", "pull"])
def test_replacing_a_model_says_what_its_threshold_was(model, pills, tmp_path, command):
    target = shutil.copy(model, tmp_path / "tuned.onnx")
    cli("threshold", target, "0.4321")
    arguments = {
        "train": ("train", pills / "test/good", "--side", 64),
        "export": ("export", model),
        "pull": ("zoo", "pull", "drawn-pill-fast"),
    }[command]
    assert "threshold was 0.4321 (tuned)" in cli(*arguments, "-o", target).output


def test_text_stays_text_on_a_model_card(model, tmp_path):
    markdown = MarkdownIt("commonmark", {"html": True})
    text = "<img src=x> [a](b) *c* `d` &amp; <http://e> \\"
    notes = f"# {text}\n===\n\n- f\n\n1. g"
    cli("zoo", "publish", model, "--to", tmp_path, "--training-data", f"{text}\n# h", "--notes", notes)
    tokens = markdown.parse((tmp_path / "pill/pill-1.md").read_text())
    spans = [span for token in tokens for span in token.children or ()]
    assert {span.type for span in spans} == {"text", "strong_open", "strong_close"}
    assert [token.type for token in tokens if token.level == 0 and token.nesting == 1] == [
        "heading_open",
        "bullet_list_open",
        *["paragraph_open"] * 3,
    ]
    assert {f" {text} # h", f"# {text} ===", "- f", "1. g"} <= {span.content for span in spans}


def test_new_words_for_a_published_file_are_not_ignored(model, tmp_path):
    versions = [oddspot_zoo.publish([model], tmp_path, notes=notes)[0].version for notes in ("", "a", "a", "", "b")]
    assert versions == [1, 2, 2, 2, 3]


def test_too_many_tiles_are_refused_before_a_pixel_is_decoded(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.ppm").write_bytes(b"P6 8900 8900 255 ")  # no pixels follow
    assert (
        "tiles are over the limit" in cli("train", tmp_path, "-o", tmp_path / "m.onnx", "--tile", 100, status=1).stderr
    )


def test_very_deep_folders_and_a_maze_of_links_are_listed_once(tmp_path):
    folder = tmp_path / "deep"
    for _ in range(1100):
        folder.mkdir()
        folder = folder / "d"
    image = folder.with_name("a.png")
    image.touch()
    try:
        assert find_images(tmp_path / "deep") == [image]
    finally:
        subprocess.run(["rm", "-r", tmp_path / "deep"], check=True)  # too deep for pytest's own clean-up

    for number in range(25):
        (tmp_path / f"{number}").mkdir()
        for name in "ab" if number < 24 else "":
            (tmp_path / f"{number}" / name).symlink_to(tmp_path / f"{number + 1}")
    Image.new("L", (8, 8)).save(tmp_path / "24/a.png")
    code = "import sys; from oddspot.folders import find_images; print(len(find_images(sys.argv[1])))"
    assert python(code, tmp_path / "0").stdout == "1\n"
    assert find_images(tmp_path) == [tmp_path / "24/a.png"]


@pytest.mark.parametrize("style", ["csv", "jsonl", "table"])
def test_a_closed_output_ends_quietly(model, good, style):
    run = subprocess.run(
        [*CLI, "score", model, good, "--format", style], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
    )
    assert run.returncode == 0 and b"Traceback" not in run.stderr


def test_the_next_run_clears_what_a_killed_one_left_but_not_what_a_live_one_holds(model, tmp_path, monkeypatch):
    target = shutil.copy(model, tmp_path / "m.onnx")
    code = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); from oddspot_cli.main import main; main()"
    python(code, "threshold", target, "0.5")
    assert len(list(tmp_path.iterdir())) == 2
    monkeypatch.setattr(os, "fsync", lambda _: files.clear_leftovers(tmp_path))  # another run, in mid-write
    cli("threshold", target, "0.5")
    assert list(tmp_path.iterdir()) == [target] and oddspot.read_info(target).threshold == 0.5
