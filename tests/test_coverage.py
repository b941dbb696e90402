"""No part of the frame, and no frame of a folder, goes uninspected."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import oddspot
import oddspot_zoo
from helpers import cli, dotted, link, noisy, product, rejected, save, texture
from oddspot.frames import FrameSpec, decode
from oddspot.metadata import Box
from oddspot_export import Layout, Ring
from oddspot_export.detector.guards import Guards
from oddspot_export.preprocess.cutter import Cutter, Readings
from oddspot_export.preprocess.plan import Plan


def test_a_thin_scratch_across_a_large_frame_is_caught_wherever_it_lies(tmp_path):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, 3200, 3200, 1) for _ in range(8)), ".bmp")
    detector, frame = oddspot.load(oddspot_zoo.train(folder, tmp_path / "m.onnx").path), texture(rng, 3200, 3200, 1)
    assert not detector.score(frame).is_anomalous
    for row in range(1500, 1520):
        scratched = frame.copy()
        scratched[row, 1000:2200] = 0
        assert detector.score(scratched).is_anomalous


@pytest.mark.parametrize(
    "plan",
    [
        Plan(FrameSpec(700, 900, 1, "uint8"), (16, 16), (0, 255), (Box(0, 0, 900, 700),)),
        Plan(
            FrameSpec(400, 400, 1, "uint8"), (96, 352), (0, 255), (Box(0, 0, 691, 160),), ring=Ring(200, 200, 30, 190)
        ),
    ],
    ids=["shrunk", "unwrapped"],
)
def test_every_pixel_reaches_the_view(plan):
    cutter, frame = Cutter(plan), np.zeros(plan.frame.shape, np.uint8)
    for y, x in zip(range(320, 365), range(180, 225), strict=True):
        frame[y, x] = 255
        assert cutter(frame).views.max() > 0
        frame[y, x] = 0


@pytest.fixture(scope="module")
def screws(data, tmp_path_factory):
    """A model whose training frames include one with a speck, and good frames with a place beside their screw."""
    training, good, _ = product(data / "suite/screw")
    folder = link(tmp_path_factory.mktemp("screws") / "good", training[:120])

    def beside(path):
        frame, corners = decode(path), [(40, 40), (40, 408), (408, 40), (408, 408)]
        part = np.argwhere(frame[..., 0] < 110)[:, ::-1]
        return frame, *max(corners, key=lambda corner: np.hypot(*(part - corner).T).min())

    Image.fromarray(dotted(*beside(training[120]), 16).squeeze()).save(folder / "speck.png")
    return oddspot_zoo.train(folder, folder.parent / "m.onnx").path, [beside(path) for path in good[:20]]


@pytest.mark.parametrize("debris", ["black hair", "grey disc", "black crumb"])
def test_debris_beside_a_followed_part_is_caught_although_a_training_frame_had_some(screws, debris):
    model, places = screws
    assert (
        oddspot.read_info(model).preprocessing["pose"]
        and max(oddspot.load(model).score(frame).score for frame, *_ in places) < 0.9
    )
    y, x = np.indices((448, 448))
    frames = []
    for frame, across, down in places:
        distance, level = (
            np.hypot(x - across, y - down),
            np.median(frame[down - 30 : down + 30, across - 30 : across + 30]),
        )
        area, level = {
            "black hair": ((y == down) & (distance < 25), 0),
            "grey disc": (distance < 10, level - 25),
            "black crumb": (distance < 7, 0),
        }[debris]
        frames.append(np.where(area[..., None], np.uint8(level), frame))
    assert rejected(model, frames) == 20


def test_no_guard_is_set_by_a_single_frame():
    rng = np.random.default_rng(0)
    usual = [Readings(rng.uniform(0.3, 0.4, (2, 8)), 0.5, None, 0, presence=0.2, stray=rng.random()) for _ in range(50)]
    for odd in ({"contrast": np.zeros((2, 8))}, {"stray": 20.0}, {"presence": 0.01}):
        guards = Guards.fit([*usual, replace(usual[0], **odd)])
        assert guards.tripped(replace(usual[0], **odd)) and not any(map(guards.tripped, usual))


def test_tiles_that_held_goods_in_every_training_frame_by_chance_may_be_bare_later():
    rng = np.random.default_rng(0)
    frames = [Readings(np.repeat(rng.choice([0.001, 0.3], (200, 1)), 8, 1), 0.5, None, 0) for _ in range(25)]
    assert not any(map(Guards.fit(frames[:5]).tripped, frames[5:]))


@pytest.mark.parametrize(("name", "side", "level"), [("transistor", 22, 255), ("cookie", 44, 0)])
def test_a_square_of_foreign_matter_is_caught_at_the_centre_and_the_edge(data, tmp_path, name, side, level):
    path = oddspot_zoo.train(data / "suite" / name / "train", tmp_path / "m.onnx").path
    frames = [decode(path) for path in product(data / "suite" / name)[1][:12]]
    (height, width, _), half = frames[0].shape, side // 2
    places = (width // 2, height // 2), (half, height // 2), (width - half, height // 2), (width // 3, height - half)
    for place in places:
        assert rejected(path, [dotted(frame, *place, side, level) for frame in frames]) == 12


def test_an_empty_belt_is_rejected_although_each_tile_may_be_empty(data, tmp_path):
    training, rng = product(data / "suite/hazelnut")[0], np.random.default_rng(0)

    def belt(nuts):
        frame = noisy(np.resize(decode(training[0])[:20, :20].mean((0, 1)), (300, 400, 3)), rng)
        for path, place in zip(nuts, rng.permutation(12) * 100, strict=False):
            frame[place // 400 * 100 :, place % 400 :][:90, :90] = Image.open(path).resize((90, 90))
        return frame

    folder = save(tmp_path / "good", [belt([]), *(belt(training[n : n + 5]) for n in range(0, 160, 4))], ".bmp")
    trained = oddspot_zoo.train(folder, tmp_path / "m.onnx", layout=Layout(tile=160), side=96)
    assert "000.bmp" in [path.name for path, _ in trained.odd_images]
    assert rejected(trained.path, [belt([])]) == 1
    assert rejected(trained.path, [belt(training[n : n + 5]) for n in range(165, 200, 5)]) <= 1


def test_a_grey_model_takes_grey_in_three_channels_and_refuses_real_colour(tmp_path):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, 96, 96, 1) for _ in range(20)))
    detector, frame = oddspot.load(oddspot_zoo.train(folder, tmp_path / "m.onnx").path), texture(rng, 96, 96)
    assert detector.score(frame).score == detector.score(frame[..., 0]).score
    frame[40:44, 40:44] += np.array([40, -18, -12]).astype(np.uint8)  # as bright as before
    with pytest.raises(oddspot.FrameError, match="has colour"):
        detector.score(frame)


def test_every_image_of_a_folder_is_scored_or_reported_whatever_its_name(model, bad, tmp_path):
    scored = ["a.jfif", "b.jpe", "c", "d.0001", "e.dat"]
    for name in scored:
        Image.open(bad).save(tmp_path / name, "JPEG")
    Image.open(bad).save(tmp_path / "f.gif")
    for name in ("README", "log.csv", "BMW.txt"):
        (tmp_path / name).write_text("BMW parts, checked by day")
    shutil.copy(model, tmp_path)
    rows = map(json.loads, cli("score", model, tmp_path, "--format", "jsonl", status=1).stdout.splitlines())
    expected = {str(tmp_path / name): True for name in scored} | {str(tmp_path / "f.gif"): None}
    assert {row["path"]: row.get("is_anomalous") for row in rows} == expected
