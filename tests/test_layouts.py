"""From the camera's frame to the part: regions, mask, ring, tiles, pose and the X-ray chain."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import oddspot
import oddspot_export
import oddspot_zoo
from helpers import ENGINES, bare, cli, covers, dotted, peak, save, texture
from oddspot.engines import open_engine
from oddspot.frames import FrameSpec, decode
from oddspot.metadata import Box, Region
from oddspot.modelfile import ModelFile
from oddspot_export import Layout, LayoutError, Ring
from oddspot_export.preprocess import cutter
from oddspot_export.preprocess.cutter import Cutter
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.preprocess.survey import survey
from oddspot_export.preprocess.windows import windows_for
from oddspot_export.shots import as_shots
from oddspot_zoo.demo.drawn import bar, pill


def trained_on(tmp_path, frames, layout, **options):
    options = {"side": 96, "false_reject_rate": 1e-3} | options
    return oddspot_zoo.train(save(tmp_path / "good", frames), tmp_path / "m.onnx", layout=layout, **options).path


def scored(path, frame):
    """The result, once both engines, bare and through oddspot, have agreed on it."""
    result = oddspot.load(path).score(frame)
    for engine in ENGINES:
        outputs = bare(path, engine, [frame[None]])
        assert outputs["score"].item() == pytest.approx(result.score, abs=1e-3)
        np.testing.assert_allclose(outputs["heatmap"][0, 0], result.cells, atol=1e-3)
    return result


def blister(rng, damaged=()):
    pockets = [pill(rng, "speck" if number in damaged else "good", 96)[0] for number in range(6)]
    return np.vstack([np.hstack(pockets[:3]), np.hstack(pockets[3:])])


def test_each_pocket_gets_its_own_verdict(tmp_path):
    rng = np.random.default_rng(0)
    path = trained_on(tmp_path, (blister(rng) for _ in range(12)), Layout(grid=(2, 3)))
    assert not scored(path, blister(rng)).is_anomalous
    frame = blister(rng, [4])
    result = scored(path, frame)
    assert [region.name for region in result.regions if region.is_anomalous] == ["r2c2"]
    assert result.score == result.regions[4].score and result.regions[4].box == (96, 96, 96, 96)
    assert covers(result.regions[4].box, *peak(result))
    # A pocket's score depends on neither its place nor its neighbours.
    moved = oddspot.load(path).score(np.roll(frame, (96, 96), (0, 1)))
    before, after = (np.reshape([region.score for region in each.regions], (2, 3)) for each in (result, moved))
    np.testing.assert_allclose(np.roll(before, (1, 1), (0, 1)), after, atol=1e-5)
    Image.fromarray(frame).save(tmp_path / "frame.png")
    assert "(r2c2)" in cli("score", path, tmp_path / "frame.png").stdout
    for name, options in (("ir.xml", {}), ("int8.onnx", {"precision": "int8", "images": tmp_path / "good"})):
        other = oddspot.load(oddspot_export.export(path, tmp_path / name, **options).path).score(frame)
        assert [region.is_anomalous for region in other.regions] == [number == 4 for number in range(6)]


def test_only_the_named_regions_are_inspected(tmp_path):
    rng = np.random.default_rng(0)
    regions = Region("left", Box(0, 0, 96, 96)), Region("right", Box(192, 96, 96, 96))
    path = trained_on(tmp_path, (blister(rng) for _ in range(16)), Layout(regions))
    assert [region.is_anomalous for region in scored(path, blister(rng, [1, 5])).regions] == [False, True]


def test_what_the_mask_covers_has_no_effect(tmp_path):
    rng = np.random.default_rng(0)
    Image.fromarray(dotted(np.zeros((192, 192), np.uint8), 40, 40, 50, 255)).save(tmp_path / "mask.png")
    path = trained_on(tmp_path, (pill(rng)[0] for _ in range(20)), Layout(mask=tmp_path / "mask.png"))
    frame = pill(rng)[0]
    covered = scored(path, dotted(frame, 40, 40, 50, 255))
    assert (covered.score, covered.heatmap[40, 40]) == (scored(path, frame).score, 0)
    assert scored(path, dotted(frame, 120, 120)).is_anomalous


def test_a_ring_is_unwrapped_and_its_heatmap_wrapped_back(tmp_path):
    rng = np.random.default_rng(0)
    path = trained_on(
        tmp_path, (texture(rng, 300, 300) for _ in range(16)), Layout(ring=Ring(150, 150, 80, 140)), side=128
    )
    frame = texture(rng, 300, 300)
    assert not scored(path, dotted(frame, 150, 150, 40)).is_anomalous
    for x, y in ((150, 40), (72, 228), (260, 150)):  # the last is on the seam
        result = scored(path, dotted(frame, x, y))
        assert result.is_anomalous and covers(result.defects[0], x, y) and result.defects[0].width < 120


def test_a_12_px_dot_in_an_8000x2000_frame_is_found_in_its_place(tmp_path):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, 2000, 8000, 1) for _ in range(5)), ".bmp")
    path = oddspot_zoo.train(folder, tmp_path / "m.onnx", layout=Layout(tile=640)).path
    detector, frame = oddspot.load(path), texture(rng, 2000, 8000, 1)
    assert not detector.score(frame).is_anomalous
    for x, y in ((320, 320), (640, 640), (4000, 1000), (7994, 1994), (6, 900)):
        result = detector.score(dotted(frame, x, y))
        assert result.is_anomalous and covers(result.defects[0], x, y) and result.defects[0].width < 400


def capsule(rng, flawed=False):
    """A long part at any angle and place. Returns the frame and a point on the part."""
    angle, centre = rng.uniform(0, 2 * np.pi), rng.uniform(110, 146, 2)
    y, x = np.indices((256, 256)) - centre[::-1, None, None]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    body = np.clip(np.minimum(80 - np.abs(along), 20 - along / 10 - np.abs(across)), 0, 1)
    frame = (30 + 170 * body + rng.normal(0, 2, body.shape)).astype(np.uint8)[..., None]
    spot = (centre - 40 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    return dotted(frame, *spot, 8, 120) if flawed else frame, spot


def test_a_turning_part_is_followed_and_the_rest_of_the_frame_is_still_watched(tmp_path):
    rng = np.random.default_rng(0)
    path = trained_on(tmp_path, (capsule(rng)[0] for _ in range(40)), None)
    assert oddspot.read_info(path).preprocessing["pose"]
    assert not scored(path, capsule(rng)[0]).is_anomalous
    frame, spot = capsule(rng, flawed=True)
    result = scored(path, frame)
    assert result.is_anomalous and np.hypot(*(peak(result) - spot)) < 16
    assert scored(path, dotted(capsule(rng)[0], 20, 20, 16, 200)).is_anomalous
    assert oddspot.load(path).score(np.full_like(frame, 30)).is_anomalous


def test_both_engines_put_a_followed_part_in_the_same_place(monkeypatch):
    """A thousandth of a pixel moves a sharp model's score past the parity gate."""
    rng = np.random.default_rng(0)
    frames = [capsule(rng)[0] for _ in range(20)]
    plan = survey(as_shots(frames), Layout(), lambda height, width: (64, 160))
    ours = Cutter(plan)
    monkeypatch.setattr(
        cutter, "start", lambda model, pooled: open_engine("openvino", ModelFile("", model.SerializeToString()))
    )
    theirs = Cutter(plan)
    for frame in frames:
        np.testing.assert_allclose(ours(frame).placement.centre, theirs(frame).placement.centre, atol=5e-5, rtol=0)
        np.testing.assert_allclose(ours(frame).placement.axes, theirs(frame).placement.axes, atol=1e-6, rtol=0)


def test_12_bit_data_is_used_in_full_on_one_scale(tmp_path):
    """All of the picture lies within one step of 8 bits."""
    rng = np.random.default_rng(0)

    def deep(defect="good"):
        return bar(rng, defect)[0].astype(np.uint16) + 3072

    path = trained_on(tmp_path, (deep() for _ in range(30)), None)
    assert [scored(path, frame).is_anomalous for frame in (deep(), deep("stone"), deep() // 2)] == [False, True, True]


def test_the_x_ray_chain_in_segments(tmp_path):
    rng = np.random.default_rng(0)
    layout = Layout(grid=(1, 2), locate=True, range=(40, 240), gamma=0.7, denoise=1.0, binarise=True)
    path = trained_on(tmp_path, (bar(rng)[0] for _ in range(30)), layout)
    assert [scored(path, bar(rng, kind)[0]).is_anomalous for kind in ("good", "wire")] == [False, True]


def test_real_16_bit_radiographs_keep_their_depth(data):
    paths = sorted((data / "xray16").glob("*.tif"))
    plan = survey(
        as_shots(paths), Layout(gamma=0.8, denoise=0.5), lambda height, width: fit_area(height, width, 160, 16)
    )
    assert decode(paths[0]).dtype == plan.frame.dtype == "uint16"
    view = Cutter(plan)(decode(paths[0])).views
    assert len(np.unique(view)) > 5000 and np.ptp(view) > 0.3


def test_each_tone_step_does_what_it_says():
    ramp = np.tile(np.arange(0, 256, 4, np.uint8), (64, 1))[..., None]

    def view(frame, levels=(0, 255), **steps):
        return Cutter(Plan(FrameSpec.of(frame), (64, 64), levels, (Box(0, 0, 64, 64),), **steps))(frame).views[0, 0]

    np.testing.assert_allclose(view(ramp, (50, 150), clip=True), np.clip((ramp[..., 0] - 50.0) / 100, 0, 1), atol=1e-5)
    np.testing.assert_allclose(view(ramp, gamma=2), (ramp[..., 0] / 255) ** 2, atol=1e-3)
    noisy = texture(np.random.default_rng(0), 64, 64, 1)
    assert view(noisy, denoise=1.5).std() < view(noisy).std() / 3
    binary = view(dotted(dotted(ramp, 25, 20, 2, 60), 40, 45, 2, 200), binarise=True)
    assert (binary[20, 25], binary[45, 40], binary[32, 32]) == (0, 1, 0.5)


@given(st.integers(8, 200), st.integers(8, 200), st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 3]))
def test_resampling_keeps_each_parts_mean_and_a_flat_frame_flat(height, width, down, across, channels):
    frame = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    size = 16 * down, 16 * across
    cut = Cutter(Plan(FrameSpec.of(frame), size, (0, 255), (Box(0, 0, width, height),)))
    np.testing.assert_allclose(cut(np.full_like(frame, 51)).views, 0.2, atol=1e-5)
    if size[0] <= height and size[1] <= width:
        exact = frame.repeat(size[0], 0).reshape(size[0], height, width, -1).mean(1)
        exact = exact.repeat(size[1], 1).reshape(size[0], size[1], width, -1).mean(2)
        np.testing.assert_allclose(cut(frame).views[0, :channels], exact.transpose(2, 0, 1) / 255, atol=1e-5)


@given(st.integers(64, 400), st.integers(64, 400), st.integers(32, 500), st.floats(0, 0.5), st.integers(1, 4))
def test_windows_cover_the_frame_and_stay_inside(height, width, tile, overlap, rows):
    windows, segments = windows_for(Layout(tile=tile, overlap=overlap, grid=(rows, 2)), height, width)
    seen = np.zeros((height, width), bool)
    for x, y, across, down in windows:
        assert min(x, y) >= 0 and x + across <= width and y + down <= height
        seen[y : y + down, x : x + across] = True
    assert seen.all()
    assert [number for segment in segments for number in segment.windows] == list(range(len(windows)))


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout((Region("a", Box(150, 0, 96, 96)),)), "region a reaches outside"),
        (Layout(tuple(Region(str(n), Box(0, 0, 8 << n // 3, 8 << n % 3)) for n in range(9))), "9 different sizes"),
        (Layout(ring=Ring(96, 96, 50, 120)), "ring reaches outside"),
        (Layout(mask="missing.png"), "mask"),
        (Layout(overlap=0.1), "no effect"),
    ],
)
def test_a_layout_that_does_not_fit_is_named(pills, tmp_path, layout, cause):
    with pytest.raises(LayoutError, match=cause):
        oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", layout=layout)


@pytest.mark.parametrize("flags", [["--grid", "2x2"], ["--ring", "96,96,40,90"], ["--tile", "64"], ["--locate"]])
def test_preview_draws_on_the_frame(good, tmp_path, flags):
    cli("preview", good, "-o", tmp_path / "p.png", *flags)
    colours = {colour for _, colour in Image.open(tmp_path / "p.png").getcolors(1 << 20)}
    assert colours & {(0, 190, 255), (255, 200, 0)}
