"""Each format at its full depth, with its tags honoured: a file and its counts as an array are one frame."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, ImageOps

import oddspot
import oddspot_zoo
from helpers import encoded
from oddspot.frames import decode
from oddspot_zoo.demo.drawn import bar

DEEP = np.random.default_rng(0).integers(0, 4096, (24, 32, 3), np.uint16)
GREY = DEEP[..., :1]
BYTES = (DEEP >> 4).astype(np.uint8)


def netpbm(pixels, top):
    height, width, channels = pixels.shape
    return (
        f"P{5 if channels == 1 else 6}\n# a camera\n{width} {height}\n{top}\n".encode() + pixels.astype(">u2").tobytes()
    )


def tiff(*pages, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        for page in pages:
            pixels, own = page if isinstance(page, tuple) else (page, {})
            file.write(pixels.squeeze(), metadata=None, **options | own)
    return stream.getvalue()


def packed_12_bit(pixels):
    """Not every version of tifffile writes these, so a 16-bit file's tag and samples are replaced."""
    data = bytearray(tiff(pixels))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        tag, start = file.pages[0].tags["BitsPerSample"].valueoffset, file.pages[0].dataoffsets[0]
    bits = np.packbits(np.unpackbits(pixels.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:])
    data[tag], data[start : start + len(bits)] = 12, bits.tobytes()
    return bytes(data)


def two_page_gif():
    first, second = (Image.fromarray(BYTES[..., channel]) for channel in (0, 1))
    return Image.open(io.BytesIO(encoded(first, "GIF", save_all=True, append_images=[second])))


FILES = {
    "PGM of 12 bits": (lambda: netpbm(GREY, 4095), GREY),
    "16-bit PPM": (lambda: netpbm(DEEP, 65535), DEEP),
    "16-bit colour PNG": (lambda: imagecodecs.png_encode(DEEP), DEEP),
    "16-bit colour TIFF": (lambda: tiff(DEEP, compression="lzw"), DEEP),
    "planar TIFF": (lambda: tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), DEEP),
    "zero is white": (lambda: tiff(65535 - GREY, photometric="miniswhite"), GREY),
    "zero is white, 8 bits": (lambda: tiff(255 - BYTES[..., 0], photometric="miniswhite"), BYTES[..., :1]),
    "signed TIFF": (lambda: tiff(GREY.astype(np.int16)), GREY),
    "12-bit TIFF": (lambda: packed_12_bit(GREY), GREY),
    "float TIFF": (lambda: tiff(DEEP / np.float32(65535), photometric="rgb"), DEEP),
    "double TIFF": (lambda: tiff(GREY / 65535), GREY),
    "16-bit PNG with alpha": (lambda: imagecodecs.png_encode(DEEP[..., :2].copy()), GREY),
    "16-bit TIFF with alpha": (lambda: tiff(DEEP[..., :2], photometric="minisblack", extrasamples=[2]), GREY),
    "a thumbnail last": (lambda: tiff(GREY, (BYTES[::4, ::4], {"subfiletype": 1})), GREY),
    "a thumbnail first": (lambda: tiff(BYTES[::4, ::4], GREY), GREY),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_its_counts(name):
    write, expected = FILES[name]
    np.testing.assert_array_equal(decode(write()), expected, strict=True)


@pytest.mark.parametrize("name", ["PGM of 12 bits", "16-bit colour PNG", "zero is white", "a thumbnail last"])
def test_a_pil_image_of_the_file_gives_the_same(name):
    write, expected = FILES[name]
    np.testing.assert_array_equal(decode(Image.open(io.BytesIO(write()))), expected, strict=True)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *((mode, "TIFF", {}) for mode in ("1", "P", "CMYK", "RGBA")),
        ("RGB", "TIFF", {"compression": "jpeg"}),
        *(
            (mode, kind, {})
            for mode, kind in (("1", "PPM"), ("1", "PNG"), ("P", "PNG"), ("P", "BMP"), ("CMYK", "JPEG"))
        ),
    ],
)
def test_other_kinds_of_pixel_look_as_they_do_in_pillow(mode, kind, options):
    data = encoded(Image.fromarray(BYTES).convert(mode), kind, **options)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    np.testing.assert_allclose(np.broadcast_to(decode(data), expected.shape), expected, atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["TIFF", "PNG"])
def test_a_grey_file_is_turned_upright(kind, orientation):
    image = Image.fromarray(BYTES[..., 0])
    image.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(decode(encoded(image, kind, exif=image.getexif()))[..., 0], expected)


def test_a_model_trained_on_12_bit_pgm_gives_the_same_score_for_the_array(tmp_path):
    rng = np.random.default_rng(0)
    *training, frame = (bar(rng)[0].astype(np.uint16) * 16 for _ in range(21))
    for number, pixels in enumerate(training):
        (tmp_path / f"{number:02}.pgm").write_bytes(netpbm(pixels, 4095))
    detector = oddspot.load(oddspot_zoo.train(tmp_path, tmp_path / "m.onnx", side=96).path)
    assert detector.score(frame).score == detector.score(netpbm(frame, 4095)).score < 0.4


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: tiff(GREY.astype(np.int16) - 2000), "int16 values run from -"),
        (lambda: tiff(BYTES[..., 0].view(np.int8)), "int8 values run from -"),
        (lambda: tiff(GREY.astype(np.float32)), "from 0 to 1"),
        (lambda: tiff(BYTES, photometric="cielab"), "CIELAB"),
        (lambda: Image.open(io.BytesIO(tiff(GREY, GREY))), "several frames"),
        (two_page_gif, "several frames"),
        (lambda: netpbm(GREY, 4095) * 2, "several frames"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_for_the_true_reason(write, cause):
    with pytest.raises(oddspot.FrameError, match=cause):
        decode(write())


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"])
def test_a_cut_file_is_an_error_even_if_the_host_lets_pillow_load_it(good, kind, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(Image.open(good), kind)
    cut = data[: len(data) * 3 // 4]
    for frame in [cut] if kind == "WEBP" else [cut, Image.open(io.BytesIO(cut))]:  # Pillow opens no cut WebP
        with pytest.raises(oddspot.FrameError):
            decode(frame)
    assert ImageFile.LOAD_TRUNCATED_IMAGES
