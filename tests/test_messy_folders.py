"""Training folders as people keep them. Each gives a sound model, or a refusal that names the cause."""

import numpy as np
import pytest
from PIL import Image

import oddspot
import oddspot_zoo
from helpers import cli, link, noisy, product, rejected, save
from oddspot.frames import decode
from oddspot_export import Layout, LayoutError, TrainingError
from oddspot_zoo.demo.drawn import pill
from studies.thz_data import unpack


def train(folder, **options):
    return oddspot_zoo.train(folder, folder.parent / "m.onnx", **options)


@pytest.mark.parametrize(("name", "parts", "shots", "moving"), [("bottle", 30, 5, 0), ("hazelnut", 10, 10, 1)])
def test_more_shots_of_each_part_in_any_order_reject_no_more_good_parts(data, tmp_path, name, parts, shots, moving):
    training, good, _ = product(data / "suite" / name)
    rng = np.random.default_rng(0)
    frames = [noisy(np.roll(decode(path), moving * n, 1), rng) for path in training[:parts] for n in range(shots)]
    trained = train(save(tmp_path / "good", (frames[index] for index in rng.permutation(len(frames))), ".bmp"))
    assert parts * 0.7 <= len(trained.info.calibration["held_out"]) < parts
    assert rejected(trained.path, good) <= 0.05 * len(good)


@pytest.mark.parametrize(("parts", "noise"), [(1, 0), (1, 1), (3, 1)])
def test_many_shots_of_too_few_parts_are_refused(tmp_path, parts, noise):
    rng = np.random.default_rng(0)
    frames = [pill(rng, side=320)[0] for _ in range(parts)]
    folder = save(tmp_path / "good", (noisy(frame, rng, noise) for frame in frames * 12), ".bmp")
    with pytest.raises(TrainingError, match=f"only {parts} different part"):
        train(folder)


@pytest.mark.parametrize("count", [5, 10, 20])
def test_defects_among_the_good_images_are_named_and_not_learnt(data, tmp_path, count):
    training, good, bad = product(data / "suite/hazelnut")
    bad = [bad[index] for index in np.random.default_rng(0).permutation(len(bad))]
    mixed = training[: 100 - count] + bad[:count]
    trained = train(link(tmp_path / "good", [mixed[index] for index in np.random.default_rng(0).permutation(100)]))
    named = [path.resolve() in bad for path, _ in trained.odd_images]
    assert sum(named) >= 0.8 * count and named.count(False) <= 3
    assert rejected(trained.path, bad[20:]) >= 0.9 * 44  # a clean model catches 44 of these 45
    assert rejected(trained.path, good) <= 2


def test_a_second_lot_of_a_very_uniform_product_is_not_taken_for_defects(data, tmp_path):
    """Three tenths of these pills are from another run. With this seed, they stand out most."""
    trained = oddspot_zoo.train(data / "suite/pill/train", tmp_path / "m.onnx", seed=2)
    assert (trained.images, trained.odd_images) == (100, ())


def test_a_folder_with_far_too_many_defects_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.permutation(["good"] * 44 + ["chip", "speck", "stain", "crack"] * 4)
    with pytest.raises(TrainingError, match="look defective, so there are probably more"):
        train(save(tmp_path / "good", (pill(rng, kind)[0] for kind in kinds)))


def test_empty_belt_frames_are_named_and_an_empty_belt_is_rejected(data, tmp_path):
    training, _, _ = product(data / "suite/hazelnut")
    rng, belt = np.random.default_rng(0), np.resize(decode(training[0])[:20, :20].mean((0, 1)), (448, 448, 3))
    folder = link(tmp_path / "good", training[:148])
    for name in ("010a.png", "100a.png"):
        Image.fromarray(noisy(belt, rng)).save(folder / name)
    trained = train(folder)
    named = [path.name for path, _ in trained.odd_images]
    assert set(named[:2]) == {"010a.png", "100a.png"} and len(named) <= 3  # worst first; one real nut is a rare kind
    assert rejected(trained.path, [noisy(belt, rng) for _ in range(5)]) == 5


@pytest.mark.parametrize(
    "folders",
    [
        {"good_parts": ("good", 30), "bad_parts": ("speck", 30)},
        {"IO": ("good", 20), "NIO": ("stain", 25)},
        {"Gut": ("good", 15), "chip": ("chip", 15), "crack": ("crack", 15)},
        {".": ("good", 40), "scrap": ("chip", 4)},
    ],
    ids=" ".join,
)
def test_subfolders_that_look_unlike_the_rest_are_refused_by_name(tmp_path, folders):
    rng = np.random.default_rng(0)
    for name, (kind, count) in folders.items():
        save(tmp_path / "all" / name, (pill(rng, kind)[0] for _ in range(count)))
    unlike, _, advice = cli("train", tmp_path / "all", "-o", tmp_path / "m.onnx", status=1).stderr.partition("unlike")
    assert [f"all/{name}" in unlike for name in folders] == [kind != "good" for kind, _ in folders.values()]
    assert "naming each good folder" in advice and not (tmp_path / "m.onnx").exists()


def test_subfolders_by_date_still_work_under_another_lamp(data, tmp_path):
    training, good, bad = product(data / "suite/bottle")
    link(tmp_path / "all/2027-01-04", training[:40])
    link(tmp_path / "all/2027-01-05", training[40:80])
    save(tmp_path / "all/2027-01-06", ((decode(path) * 0.9).astype(np.uint8) for path in training[80:95]), ".bmp")
    trained = train(tmp_path / "all")
    assert trained.images >= 80 and rejected(trained.path, good) <= 1 and rejected(trained.path, bad) >= 60


def test_folders_that_are_named_one_by_one_are_good_by_the_users_word(tmp_path):
    rng = np.random.default_rng(0)
    folders = [save(tmp_path / kind, (pill(rng, kind)[0] for _ in range(20))) for kind in ("good", "stain")]
    assert "from 40 good images" in cli("train", *folders, "-o", tmp_path / "m.onnx").stdout


def test_two_products_in_one_folder_are_refused_with_both_groups(data, tmp_path):
    folder = link(tmp_path / "good", product(data / "suite/bottle")[0][:30] + product(data / "suite/hazelnut")[0][:20])
    with pytest.raises(TrainingError, match="two groups") as refusal:
        train(folder)
    assert "30 in" in str(refusal.value) and "(000.jpg" in str(refusal.value) and "(030.jpg" in str(refusal.value)


def test_a_mask_with_the_part_painted_white_is_refused_and_its_opposite_is_not(pills, tmp_path):
    part = np.hypot(*(np.indices((192, 192)) - 96)) < 80
    Image.fromarray(part).save(tmp_path / "wrong.png")
    Image.fromarray(~part).save(tmp_path / "right.png")
    with pytest.raises(LayoutError, match="only background is left"):
        oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", layout=Layout(mask=tmp_path / "wrong.png"))
    assert oddspot_zoo.preview(pills / "train", tmp_path / "p.png", Layout(mask=tmp_path / "right.png")).mask


def test_one_far_out_frame_does_not_blind_a_model_in_segments(data, tmp_path):
    _, good, bad = product(data / "fishbones")
    trained = oddspot_zoo.train(data / "fishbones/train", tmp_path / "m.onnx", layout=Layout(grid=(2, 2)))
    assert rejected(trained.path, bad) >= 15 and rejected(trained.path, good) <= 1


def test_a_recipe_that_would_catch_nothing_on_a_food_is_refused(data, tmp_path):
    unpack(next((data / "thz").glob("*.zip")), tmp_path)
    with pytest.raises(TrainingError, match="blind"):
        train(tmp_path / "one-class/waferroll/train", recipe="mobilenet-ae")


def test_frames_left_out_are_rejected_by_the_model(pills, bad, tmp_path):
    trained = train(link(tmp_path / "good", [*sorted(pills.glob("train/good/*")), bad]))
    ((path, score),) = trained.odd_images
    assert path.resolve() == bad and score == oddspot.load(trained.path).score(bad).score > trained.info.threshold
