import numpy as np
import onnx
import pytest
import torch
from matplotlib import colormaps
from PIL import Image

import oddspot
import oddspot_bench
import oddspot_export
import oddspot_zoo
from helpers import allowed, cli, link, product, rejected
from oddspot.frames import FrameSpec
from oddspot_export import TrainingError
from oddspot_export.preprocess.plan import Plan
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Features, Gathered
from oddspot_zoo.demo.drawn import draw_product
from oddspot_zoo.recipes.efficientad import adm, attenuation, fitting, resuming
from oddspot_zoo.recipes.efficientad.model import Networks, normalise
from oddspot_zoo.recipes.efficientad.pdn import pdn
from oddspot_zoo.recipes.efficientad.recipe import VIEWS, EfficientAd
from oddspot_zoo.recipes.efficientad.teacher import load_teacher
from oddspot_zoo.recipes.interface import Job, Samples
from studies.thz_data import unpack

PLAN = Plan(FrameSpec(64, 64, 3, "uint8"), (64, 64), (0, 255), ())


def slabs(count=12):
    """[n, 1, 64, 64] attenuation: two overlapping slabs on an open belt."""
    rng, truth = np.random.default_rng(0), np.zeros((count, 1, 64, 64), np.float32)
    for picture in truth:
        top, left = rng.integers(6, 18, 2)
        picture[:, top : top + 28, left : left + 28] += 0.6
        picture[:, top + 14 : top + 42, left + 14 : left + 42] += 0.9
    return truth


def recovered(views, plan=PLAN):
    palette = attenuation.choose_palette(views, "auto")
    levels = attenuation.intensity(views, plan, palette)
    return palette, attenuation.attenuation(levels, attenuation.open_belt(levels))


def test_the_target_is_the_slabs_known_attenuation():
    truth = slabs()
    noisy = 0.8 * np.exp(-truth) + np.random.default_rng(0).normal(0, 0.003, truth.shape)
    palette, found = recovered(noisy.repeat(3, 1))
    assert palette == "grey" and np.abs(found - truth).mean() < 0.005
    # A deep camera's levels and a gamma must be undone first.
    deep = Plan(PLAN.frame, PLAN.view, (2000, 30000), (), gamma=0.5)
    views = ((30000 * np.exp(-truth) - 2000) / 28000) ** 0.5
    np.testing.assert_allclose(recovered(views.repeat(3, 1), deep)[1], truth, atol=1e-4)


def test_false_colour_is_inverted_before_the_logarithm():
    truth = slabs()
    transmission = np.exp(-truth[:, 0])
    hues = colormaps["hsv"]((1 - transmission) * 5 / 6)[..., :3]  # red, yellow, green, cyan and blue, a fifth apart
    for name, colours in (("jet", colormaps["jet"](transmission)[..., :3]), ("rainbow", hues)):
        palette, found = recovered(colours.transpose(0, 3, 1, 2))
        assert palette == name and np.abs(found - truth).mean() < 0.04


def test_zero_intensity_stays_finite():
    assert np.isfinite(recovered(np.zeros((2, 3, 8, 8)))[1]).all()


def test_the_module_learns_the_slabs():
    truth = slabs()
    views = np.exp(-truth).repeat(3, 1)
    torch.manual_seed(0)
    networks, module = Networks(EfficientAd().loaded.network, "cpu", (64, 64)), adm.Decomposition(64)
    fitting.fit(networks, module, fitting.Lesson(views, truth, [], 300, "cpu"), Job())
    absorption, thickness, total = module(networks.student(normalise(torch.from_numpy(views)))[:, :64], (64, 64))
    assert absorption.shape[1] == thickness.shape[1] == 4
    assert np.abs(total.detach().numpy() - truth).mean() < 0.4 * truth.mean()


def test_each_map_is_scaled_to_0_and_a_tenth_at_the_published_quantiles(monkeypatch):
    monkeypatch.setattr(fitting, "shifted", lambda views, rng: views)
    views = np.exp(-slabs()).repeat(3, 1) + np.random.default_rng(0).normal(0, 0.02, (12, 3, 64, 64)).astype("f")
    torch.manual_seed(0)
    networks = Networks(EfficientAd().loaded.network, "cpu", (64, 64))
    fitting.fit(networks, None, fitting.Lesson(views, None, [], 30, "cpu"), Job())
    with torch.no_grad():
        errors = networks.errors(normalise(torch.from_numpy(views))).numpy()
        distances, cells = (values.numpy() for values in networks(torch.from_numpy(views)))
    low, high = np.quantile(errors, [0.9, 0.995], axis=(0, 2, 3), keepdims=True)
    published = (0.1 * (errors - low) / (high - low)).mean(1, keepdims=True)
    np.testing.assert_allclose(0.1 * np.sinh(cells), published, atol=1e-4)
    np.testing.assert_array_equal(distances, cells.max((1, 2, 3)))


def test_it_catches_real_defects_at_its_own_threshold(data, tmp_path):
    training, good, bad = product(data / "suite/pill")
    trained = oddspot_zoo.train(link(tmp_path / "good", training), tmp_path / "m.onnx", "efficientad", side=96)
    assert rejected(trained.path, bad) >= 0.9 * len(bad) and rejected(trained.path, good) <= allowed(len(good))


def test_hard_mining_keeps_only_the_largest_errors():
    errors = torch.rand(70_000, generator=torch.Generator().manual_seed(0))
    assert fitting.hard_mean(errors, 0.001).item() == pytest.approx(0.9995, abs=5e-4)
    assert fitting.hard_mean(errors, 1).item() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("size", "parameters"), [("small", 2_694_144), ("medium", 8_026_624)])
@pytest.mark.parametrize("layout", ["anomalib", "nelson1425"])
def test_published_teachers_load_in_either_layout(tmp_path, size, parameters, layout):
    state = pdn(size).state_dict()
    assert [int(key.split(".")[0]) for key in state][::2] == [0, 3, 6, 8, 10, 12][: len(state) // 2]
    if layout == "anomalib":
        state = {f"conv{n // 2 + 1}.{key.split('.')[1]}": value for n, (key, value) in enumerate(state.items())}
    torch.save(state, tmp_path / "t.pth")
    teacher, found, *_ = load_teacher(tmp_path / "t.pth")
    assert (found, sum(tensor.numel() for tensor in teacher.parameters())) == (size, parameters)
    assert all(map(torch.equal, teacher.parameters(), state.values(), strict=True))


def test_a_teacher_file_with_more_than_weights_is_refused(tmp_path):
    torch.save(pdn("cpu"), tmp_path / "t.pth")
    with pytest.raises(TrainingError, match="more than weights"):
        load_teacher(tmp_path / "t.pth")


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "SAVE_EVERY_S", 0)
    views = np.exp(-slabs()).repeat(3, 1)

    def run(name, stop=None, seed=0):
        steps = []

        def progress(stage, done, total):
            steps.append(done)
            if done == stop:
                raise KeyboardInterrupt

        features = Features({VIEWS: views})
        samples = Samples(Gathered([(features, np.arange(12))]), None, np.zeros(12, bool), None, None, None)
        job = Job(seed, None, progress, tmp_path / name)
        fitted = EfficientAd(steps=12).fitter(Embedder(None, [VIEWS], PLAN), job)(samples)
        return min(steps), fitted.measure(features)[0].tolist()

    _, unbroken = run("a.onnx")
    with pytest.raises(KeyboardInterrupt):
        run("b.onnx", stop=7)
    assert run("b.onnx") == (7, unbroken)
    first_step, other = run("b.onnx", seed=1)
    assert first_step == 0 and other != unbroken


def test_both_recipes_from_images_to_a_file(tmp_path):
    draw_product("bar", tmp_path, train=30, good=10, each=4)
    train = "train", tmp_path / "train", "--side", "64", "--recipe"
    cli(*train, "efficientad-adm", "--steps", "300", "-o", tmp_path / "adm.onnx", "--maps", tmp_path / "maps.png")
    result = oddspot_bench.evaluate(tmp_path / "adm.onnx", tmp_path)
    assert result.auroc > 0.85 and result.pixel_auroc > 0.85
    assert result.detector.info.settings["i0"] == pytest.approx(0.92 * 255, rel=0.01)
    assert Image.open(tmp_path / "maps.png").width > 800 and not list(tmp_path.glob(".*.resume"))

    cli(*train, "efficientad", "--steps", "5", "-o", tmp_path / "plain.onnx", "--checkpoint", tmp_path / "run")
    kinds = [[node.op_type for node in onnx.load(tmp_path / name).graph.node] for name in ("adm.onnx", "plain.onnx")]
    assert kinds[0].count("Conv") == kinds[1].count("Conv")  # nothing of the module is exported
    again = oddspot_export.export(tmp_path / "run", tmp_path / "again.onnx").path
    scores = [
        oddspot.load(path).score(tmp_path / "test/wire/000.png").score for path in (again, tmp_path / "plain.onnx")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_a_published_size_trains_with_its_teacher_and_says_when_it_lacks_one(pills, tmp_path):
    options = {"recipe": "efficientad", "size": "small", "side": 64, "steps": 2, "photos": pills / "train"}
    with pytest.raises(TrainingError, match="--teacher"):
        oddspot_zoo.train(pills / "test/good", tmp_path / "m.onnx", **options)
    torch.save(pdn("small").state_dict(), tmp_path / "t.pth")
    trained = oddspot_zoo.train(pills / "test/good", tmp_path / "m.onnx", teacher=tmp_path / "t.pth", **options)
    assert trained.info.settings["size"] == "small"


def test_distilling_resumes_and_gives_a_teacher_that_has_learnt(data, tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "SAVE_EVERY_S", 0.2)
    photos, steps = link(tmp_path / "photos", sorted((data / "natural").iterdir())[:16]), []

    def run(stop=None):
        def progress(stage, done, total):
            steps.append(done)
            if done == stop:
                raise KeyboardInterrupt

        return oddspot_zoo.distil(photos, tmp_path / "t.safetensors", steps=140, terms="for a test", progress=progress)

    with pytest.raises(KeyboardInterrupt):
        run(stop=120)
    steps.clear()
    assert run() > 0.02 and 0 < steps[0] <= 120  # an untrained one explains nothing
    assert "for a test" in EfficientAd(teacher=tmp_path / "t.safetensors").credit.licence
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "t.safetensors"]


def test_the_thz_protocols_have_the_papers_splits(data, tmp_path):
    foods = unpack(next((data / "thz").glob("*.zip")), tmp_path)
    assert len(foods) == 4
    for protocol, counts in (("one-class", [24, 12, 36, 36]), ("lofo", [108, 36, 36, 36])):
        places = "train", "published/good", "published/contaminated", "controlled/contaminated"
        names = [{path.name for path in (tmp_path / protocol / foods[0] / place).iterdir()} for place in places]
        assert list(map(len, names)) == counts and names[0].isdisjoint(names[1])
