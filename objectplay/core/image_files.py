"""Reading a user's image file, in HEIC or any format that Pillow decodes by itself."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from objectplay.core.errors import UserError

Image.preinit()  # first, so that the common formats are tried first
Image.init()
register_heif_opener()
# Pillow hands EPS to Ghostscript, and an IPTC file may hold an EPS.
FORMATS = [name for name in Image.ID if name not in ("EPS", "IPTC")]
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImage(UserError):
    """The message names the file and the reason."""


def load_image(source: Path | np.ndarray, size: int) -> np.ndarray:
    """The upright image's central square as RGB bytes. What is transparent becomes white."""
    return fit(decode(source, 2 * size) if isinstance(source, Path) else Image.fromarray(source), size)


def fit(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR))


def decodes(path: Path) -> bool:
    """Opening is not enough: Pillow also opens videos and HDF5 files."""
    try:
        decode(path, 1)
    except UnreadableImage:
        return False
    return True


def decode(path: Path, enough: int) -> Image.Image:
    """Upright and in sRGB. A large JPEG decodes at a fraction of its size, with each side still `enough`."""
    with _opened(path) as stored:
        stored.draft(None, (enough, enough))
        return upright_rgb(stored)


def decode_mask(path: Path) -> Image.Image:
    """Upright, with its values as they are stored: a palette's numbers, 16 bits, or transparency."""
    with _opened(path) as stored:
        stored.load()
        return _upright(stored, stored)


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height that a viewer shows."""
    with _opened(path) as stored:
        if stored.format == "TIFF":  # Pillow turns these itself
            return upright_rgb(stored).size
        return stored.size[::-1] if _orientation(stored) in (5, 6, 7, 8) else stored.size


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            raise OSError("not a file")
        with Image.open(path, formats=FORMATS) as stored:
            yield stored
        return
    except UnidentifiedImageError:
        reason = "it is damaged, or not in a known format"
    except Image.DecompressionBombError:
        reason = f"it has over {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} megapixels"
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files
        reason = str(error) or type(error).__name__
    raise UnreadableImage(f"{path} cannot be read ({reason}).")


def upright_rgb(stored: Image.Image) -> Image.Image:
    """As a viewer shows it: in sRGB, and on white."""
    stored.load()
    image = _eight_bit(stored) if stored.mode[0] in "IF" else stored
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if (profile := stored.info.get("icc_profile")) and (to_srgb := _to_srgb(profile, image.mode)):
        image = to_srgb.apply(image)
    return _upright(image if image.mode == "RGB" else image.convert("RGB"), stored)


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for one of the many sRGB profiles, as converting takes five times as long as decoding."""
    try:
        transform = ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers too ignore a profile that is damaged or of another mode
        return None
    colours = np.mgrid[:256:51, :256:51, :256:51].astype(np.uint8).reshape(3, 1, -1).T
    converted = transform.apply(Image.fromarray(colours).convert(mode))
    return None if mode == "RGB" and np.allclose(np.asarray(converted), colours, atol=2) else transform


def _upright(image: Image.Image, stored: Image.Image) -> Image.Image:
    to_upright = _TO_UPRIGHT.get(_orientation(stored))
    return image if to_upright is None else image.transpose(to_upright)


def _orientation(image: Image.Image) -> int:
    """This tag alone. `ImageOps.exif_transpose` rewrites all tags, and fails on one of the wrong type."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        return value[0] if isinstance(value, bytes) else int(value)
    except (SyntaxError, ValueError, TypeError, IndexError, struct.error):
        return 1


def _eight_bit(image: Image.Image) -> Image.Image:
    """Deep grey as 8-bit grey. Pillow's own conversion clips to 0-255, whichever value is white."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, [16])[0]  # a TIFF may have 12
        values = values >> (bits - 8)
    elif image.mode == "F" and low >= 0 and high <= 1:
        values = np.rint(255 * values)
    elif not (low >= 0 and high <= 255 and (values == np.rint(values)).all()):
        raise UnreadableImage(f"its values are {low:g} to {high:g}, and it does not say which is white")
    return Image.fromarray(values.astype(np.uint8))
