"""Jobs as lines have them: unlike regions in one frame, and loose parts that are counted."""

import numpy as np
import pytest

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import ENGINES, allowed, cli, covers, dotted, rejected, save, texture
from oddspot.metadata import Box, Region
from oddspot_export import ExportError, Layout
from oddspot_export.preprocess.survey import survey
from oddspot_export.shots import as_shots
from oddspot_zoo.demo.drawn import pill
from oddspot_zoo.recipes.fast import Fast
from studies.loose import parts_in, scattered

# Two pockets that share a network, with a label between them in the list.
LEFT, LABEL, RIGHT = Box(0, 0, 96, 96), Box(0, 96, 192, 48), Box(96, 0, 96, 96)
LAYOUT = Layout((Region("left", LEFT), Region("label", LABEL), Region("right", RIGHT)))


def pack(rng, right="good"):
    return np.vstack([np.hstack([pill(rng, "good", 96)[0], pill(rng, right, 96)[0]]), texture(rng, 48, 192)])


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("packs") / "m.onnx"
    bad = [pack(rng, "stain") for _ in range(3)]
    return oddspot_zoo.train([pack(rng) for _ in range(20)], path, layout=LAYOUT, defective=bad, side=96).path


@pytest.mark.parametrize("engine", ENGINES)
def test_unlike_regions_get_their_own_verdicts_under_one_rate(packs, engine):
    detector, rng = oddspot.load(packs, engine), np.random.default_rng(1)
    assert [count for count, _ in detector.info.preprocessing["groups"]] == [2, 1]
    assert sum(detector.score(pack(rng)).is_anomalous for _ in range(100)) <= allowed(100)
    for name, frame in {"label": dotted(pack(rng), 150, 120, 4, 90), "right": pack(rng, "crack")}.items():
        result = detector.score(frame)
        (failed,) = (region for region in result.regions if region.is_anomalous)
        assert failed.name == name and covers(failed.box, result.defects[0].x, result.defects[0].y)
    swapped = pack(rng)
    swapped[:96, :96] = texture(rng, 96, 96)  # sound as a label, but not here
    assert [region.is_anomalous for region in detector.score(swapped).regions] == [True, False, False]


def test_a_model_with_several_networks_converts_previews_and_refuses_int8(packs, tmp_path):
    rng = np.random.default_rng(2)
    folder, frame = save(tmp_path / "good", [pack(rng) for _ in range(6)]), pack(rng, "speck")
    again = oddspot.load(oddspot_export.export(packs, tmp_path / "m.xml").path)
    assert again.score(frame).score == pytest.approx(oddspot.load(packs).score(frame).score, abs=1e-3)
    assert oddspot_zoo.preview(folder, tmp_path / "p.png", LAYOUT, side=96).views in cli("info", packs).stdout
    with pytest.raises(ExportError, match="one network"):
        oddspot_export.export(packs, tmp_path / "small.onnx", precision="int8", images=folder)


def test_regions_of_one_size_are_learnt_apart_only_if_they_show_other_things():
    rng = np.random.default_rng(0)
    shots = as_shots(
        np.hstack([pill(rng, "good", 96)[0], texture(rng, 96, 96), pill(rng, "good", 96)[0]]) for _ in range(8)
    )
    regions = tuple(Region(str(number), Box(96 * number, 0, 96, 96)) for number in range(3))
    assert [group.windows for group in survey(shots, Layout(regions), Fast().view_size).groups] == [2, 1]
    assert survey(shots, Layout(regions[::2]), Fast().view_size).groups == ()


@pytest.mark.parametrize("layout", [Layout(), Layout(tile=320)], ids=["whole", "tiled"])
def test_a_missing_or_an_extra_loose_part_is_caught(data, layout, tmp_path):
    nuts, rng = parts_in(data / "suite/hazelnut/test/good"), np.random.default_rng(0)
    frames = [scattered(nuts, 4 if number == 7 else 5, rng) for number in range(30)]
    trained = oddspot_zoo.train(frames, tmp_path / "m.onnx", layout=layout, side=96)
    assert 7 in dict(trained.odd_images)
    for engine in ENGINES:
        detector = oddspot.load(trained.path, engine)
        for count, reason in ((0, "missing-part"), (4, "missing-part"), (6, "extra-part")):
            assert {detector.score(scattered(nuts, count, rng)).reason for _ in range(10)} == {reason}
    dimmer = [(scattered(nuts, 5, rng) * 0.9).astype(np.uint8) for _ in range(40)]
    assert rejected(trained.path, dimmer) <= allowed(40, 0.05)
