import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from cnnlab import UserError
from cnnlab.data.decoding import decode, measure
from tests.data.pictures import encoded, noise, sideways_jpeg, write

ORANGE = (255, 128, 0)


def plain(mode, colour):
    return Image.new(mode, (16, 16), colour)


def palette(**options):
    image = plain("P", 1)
    image.putpalette([0, 0, 0, *ORANGE])
    return encoded(image, **options)


def heic():
    pillow_heif.register_heif_opener()
    return encoded(plain("RGB", ORANGE), "HEIF", quality=95)


@pytest.mark.parametrize(
    "content, looks",
    [
        (lambda: encoded(plain("CMYK", (0, 127, 255, 0)), "JPEG"), ORANGE),
        (lambda: encoded(plain("CMYK", (0, 0, 0, 255)), "TIFF"), (0, 0, 0)),
        (lambda: encoded(plain("L", 90), "JPEG"), (90, 90, 90)),
        (lambda: encoded(plain("1", 1)), (255, 255, 255)),
        (lambda: encoded(plain("F", 0.5), "TIFF"), (128, 128, 128)),
        (lambda: encoded(plain("I;16", 32768), "PPM"), (128, 128, 128)),
        (lambda: encoded(plain("I;16B", 32768), "TIFF"), (128, 128, 128)),
        (palette, ORANGE),
        (lambda: palette(form="GIF"), ORANGE),
        (lambda: palette(transparency=1), (255, 255, 255)),
        (lambda: encoded(plain("RGBA", (*ORANGE, 255))), ORANGE),
        (lambda: encoded(plain("RGBA", (0, 0, 255, 51))), (204, 204, 255)),
        (lambda: encoded(plain("LA", (0, 0))), (255, 255, 255)),
        (lambda: encoded(plain("RGB", ORANGE), "WEBP", lossless=True), ORANGE),
        (lambda: encoded(plain("RGB", ORANGE), "BMP"), ORANGE),
        (heic, ORANGE),
    ],
)
def test_each_kind_of_file_loads_as_it_looks(content, looks):
    np.testing.assert_allclose(decode(content(), (4, 4, 3)), np.tile(looks, (4, 4, 1)), atol=3)


def test_sixteen_bits_are_scaled_and_not_clipped():
    content = encoded(np.array([[0, 32768, 65535]], np.uint16))
    assert decode(content, measure(content)).tolist() == [[[0], [128], [255]]]


@pytest.mark.parametrize("enlarged", [1, 8])
def test_a_sideways_photo_is_upright(enlarged):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16, :8] = ORANGE
    content = sideways_jpeg(upright.repeat(enlarged, 0).repeat(enlarged, 1))
    assert measure(content) == (32 * enlarged, 16 * enlarged, 3)
    assert np.abs(decode(content, upright.shape) - upright.astype(int)).mean() < 8


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_a_tag_of_the_wrong_type_does_not_make_a_sideways_photo_unreadable(form):
    orientation, resolution_as_text = (0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, resolution_as_text))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16, :8] = 255
    content = encoded(np.rot90(upright), form, exif=exif)
    assert np.abs(decode(content, upright.shape) - upright.astype(int)).mean() < 8


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0not a TIFF header", b"Exif\0\0II*\0"])
def test_a_picture_with_damaged_exif_is_read_as_it_lies(form, exif):
    pixels = noise("any", (8, 12, 3))
    damaged, clean = encoded(pixels, form, exif=exif), encoded(pixels, form)
    assert measure(damaged) == pixels.shape
    np.testing.assert_array_equal(decode(damaged, pixels.shape), decode(clean, pixels.shape))


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
@pytest.mark.parametrize("height, width", [(200, 200), (200, 601), (777, 200)])
def test_a_disc_stays_round_and_fine_stripes_become_grey(form, height, width):
    rows, columns = np.ogrid[:height, :width]
    disc = np.hypot(rows + 0.5 - height / 2, columns + 0.5 - width / 2) < 60
    small = decode(encoded(np.uint8(disc * (columns % 2) * 200), form), (20, 20, 1))[..., 0]
    rows, columns = np.ogrid[:20, :20]
    radius = np.hypot(rows - 9.5, columns - 9.5)
    np.testing.assert_allclose(small[radius < 5], 100, atol=6)
    np.testing.assert_allclose(small[radius > 7], 0, atol=6)


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    small = encoded(plain("L", 0))
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    content = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(UserError, match="limit of 80,000,000 pixels"):
        decode(content, (4, 4, 1))


def test_floats_of_unknown_range_are_refused():
    with pytest.raises(UserError, match=r"300\.0, not 0 to 1"):
        decode(encoded(plain("F", 300), "TIFF"), (4, 4, 1))


def test_without_its_extra_heic_names_it(python, tmp_path):
    write(tmp_path, "photos/a/1.HEIC", "photos/b/2.heic", content=heic())
    script = (
        "import sys; sys.modules['pillow_heif'] = None; import cnnlab; cnnlab.data.load('photos')"
    )
    errors = python("-c", script, cwd=tmp_path, check=False).stderr
    assert '1.HEIC: HEIC needs an extra: pip install "cnnlab[heic]"' in errors
