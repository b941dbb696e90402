"""Images as cameras and people deliver them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import oddspot
from helpers import encoded
from oddspot.folders import find_images
from oddspot.frames import FrameSpec, conform, decode

pictures = st.tuples(st.integers(1, 24), st.integers(1, 24), st.sampled_from([1, 3])).flatmap(
    lambda shape: arrays(np.uint8, shape)
)


def test_every_form_of_one_grey_picture_gets_one_score(detector, bad):
    grey = Image.open(bad).convert("L")
    pixels = np.asarray(grey)
    forms = [pixels, pixels[..., None], np.dstack([pixels] * 3), np.asarray(grey.convert("RGBA")), grey]
    forms += [encoded(grey.convert(mode), "PNG") for mode in ("L", "LA", "P", "RGB", "RGBA")]
    forms += [encoded(grey, "BMP"), encoded(grey, "TIFF"), encoded(grey, "WEBP", lossless=True)]
    forms += [pixels / 255, pixels.astype(np.uint16) * 257]
    assert len({detector.score(form).score for form in forms}) == 1


def test_exif_rotation_does_not_depend_on_how_you_call(detector, bad, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / "turned.jpg"
    Image.open(bad).rotate(90).save(path, exif=exif, quality=98)
    (score,) = {detector.score(form).score for form in (path, str(path), path.read_bytes(), Image.open(path))}
    assert score == pytest.approx(detector.score(bad).score, abs=0.03)


def test_declared_bgr_equals_the_file(detector, good):
    flipped = decode(good)[..., ::-1]
    assert detector.score(flipped, channel_order="bgr").score == detector.score(good).score
    assert detector.score(flipped).score > detector.score(good).score + 0.1


def test_a_larger_frame_gets_the_same_verdict(detector, good, bad):
    for path, verdict in ((good, False), (bad, True)):
        result = detector.score(Image.open(path).resize((1440, 1440), Image.Resampling.LANCZOS))
        assert (result.is_anomalous, result.heatmap.shape) == (verdict, (1440, 1440))


def test_scale_follows_the_type_and_not_the_frame():
    dark = np.eye(8, dtype=np.uint8)
    assert conform(decode(dark), FrameSpec(8, 8, 1, "uint8")).max() == 1


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.full((192, 192, 3), np.nan), "NaN"),
        (np.full((192, 192, 3), 200.0), "from 0 to 1"),
        (np.zeros((0, 192, 3), np.uint8), "empty"),
        (np.zeros((3, 192, 192), np.uint8), "height, width"),
        (np.zeros((192, 192), np.int64), "uint8"),
        (np.zeros((192, 400, 3), np.uint8), "proportions"),
        (np.broadcast_to(np.uint8(0), (10_000, 10_000)), "limit"),
        (b"", "not a PNG"),
        (None, "NoneType"),
        ("missing.png", "missing.png"),
    ],
)
def test_a_bad_frame_is_one_clear_error(detector, frame, cause):
    with pytest.raises(oddspot.FrameError, match=cause):
        detector.score(frame)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"])
def test_a_cut_off_file_is_an_error(detector, good, kind):
    data = encoded(Image.open(good), kind)
    with pytest.raises(oddspot.FrameError):
        detector.score(data[: len(data) * 3 // 4])


def test_a_file_of_several_frames_is_refused(good, bad):
    with pytest.raises(oddspot.FrameError, match="several frames"):
        decode(encoded(Image.open(good), "TIFF", save_all=True, append_images=[Image.open(bad)]))


def test_16_bit_files_keep_their_depth():
    pixels = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    big_endian = Image.frombytes("I;16B", (64, 64), pixels.astype(">u2").tobytes())
    for data in (*(encoded(Image.fromarray(pixels), kind) for kind in ("PNG", "PPM")), encoded(big_endian, "TIFF")):
        np.testing.assert_array_equal(decode(data)[..., 0], pixels, strict=True)


def test_folders_as_people_keep_them(tmp_path):
    names = ["A.JPG", "sub/b.png", "模型/Tèst/c.tif"]
    for name in [*names, "Thumbs.db", "._x.png", "__MACOSX/d.png", "notes.txt", "A.JPG.overlay.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / name for name in names]


@given(pictures, st.sampled_from(["PNG", "BMP", "TIFF", "PPM"]))
def test_lossless_files_decode_to_their_pixels(pixels, kind):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    np.testing.assert_array_equal(decode(encoded(image, kind)), pixels, strict=True)


@given(pictures, st.integers(1, 3), st.sampled_from([1, 3]), st.sampled_from(["uint8", "uint16"]))
def test_conform_always_gives_the_models_input(pixels, zoom, channels, dtype):
    spec = FrameSpec(pixels.shape[0] * zoom, pixels.shape[1] * zoom, channels, dtype)
    result = conform(pixels, spec)
    assert (FrameSpec.of(result), result.flags.c_contiguous) == (spec, True)


@given(st.integers(0, 200), st.binary(min_size=1, max_size=4), st.sampled_from(["PNG", "BMP", "JPEG", "PPM"]))
def test_a_damaged_file_gives_pixels_or_a_frame_error(position, junk, kind):
    data = bytearray(encoded(Image.linear_gradient("L").resize((16, 16)), kind))
    data[position : position + len(junk)] = junk
    try:
        assert decode(data).ndim == 3
    except oddspot.FrameError as error:
        assert "cannot read" in str(error)
