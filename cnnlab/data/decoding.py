"""From an image file's bytes to its pixels as they look. It needs nothing but the wanted shape."""

import io
import struct
from contextlib import suppress
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cnnlab.errors import UserError

MAX_PIXELS = 80_000_000
SUFFIXES = {  # by Pillow's name for the format; a file's content decides which one it is
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "JPEG2000": (".jp2",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def measure(content: bytes) -> tuple[int, int, int]:
    """The upright height, width and channels (1 or 3), from the header alone."""
    with open_image(content) as image:
        width, height = image.size
        if "exif" in image.info and _orientation(image) in SIDEWAYS:
            width, height = height, width
        return height, width, 1 if image.getbands()[0] in "1LIF" and image.mode != "LAB" else 3


def decode(content: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """Upright, opaque uint8 pixels in `shape`: (H, W, 1) or (H, W, 3)."""
    height, width, channels = shape
    with open_image(content) as image:
        side = max(height, width)
        image.draft(None, (side, side))  # JPEG decodes at a half, a quarter or an eighth, for less
        plain = as_it_looks(image, channels)
        return np.asarray(resize_and_crop(plain, height, width)).reshape(shape)


def as_it_looks(image: Image.Image, channels: int) -> Image.Image:
    """Upright, opaque, and with 8 bits in each of 1 or 3 channels. It turns `image` itself."""
    image.load()  # first, so that damaged pixels are never taken for damaged EXIF
    if _orientation(image):
        image.info.pop("exif", None)  # or Pillow writes it anew, which fails on cameras' odd tags
        ImageOps.exif_transpose(image, in_place=True)
    plain, mode = _opaque(_eight_bit(image)), "L" if channels == 1 else "RGB"
    return plain if plain.mode == mode else plain.convert(mode)


def resize_and_crop(image: Image.Image, height: int, width: int) -> Image.Image:
    """The largest centred part of that shape, scaled with antialiasing."""
    if image.size == (width, height):
        return image
    scale = min(image.width / width, image.height / height)
    # Whole pixels, so that a crop without scaling blurs nothing.
    across, down = max(1, round(width * scale)), max(1, round(height * scale))
    left, top = (image.width - across) // 2, (image.height - down) // 2
    box = (left, top, left + across, top + down)
    return image.resize((width, height), Image.Resampling.BILINEAR, box)


def open_image(content: bytes) -> Image.Image:
    too_large = UserError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        image = Image.open(io.BytesIO(content), formats=_formats())
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        if content[4:12] in HEIF_BRANDS and "HEIF" not in _formats():
            raise UserError('HEIC needs an extra: pip install "cnnlab[heic]"') from None
        raise UserError("it is not an image" if content else "the file is empty") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


@cache
def _formats() -> tuple[str, ...]:
    """Not all of Pillow's, of which some run other programs."""
    Image.init()
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return tuple(name for name in SUFFIXES if name in Image.OPEN)


def _orientation(image: Image.Image) -> int | None:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # damaged EXIF leaves the picture readable
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own `convert` clips deeper grey images to white."""
    if image.mode[0] not in "IF":
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise UserError(f"its values run from {values.min()} to {values.max()}, not 0 to {white}")
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
