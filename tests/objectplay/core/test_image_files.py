import struct

import numpy as np
import pytest
from PIL import EpsImagePlugin, Image, ImageCms, ImageOps

from objectplay.core.image_files import UnreadableImage, _to_srgb, decodes, load_image

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.png", "L", 90, (90, 90, 90)),
        ("deep.png", "I;16", 90 * 257, (90, 90, 90)),
        ("print.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("clear.png", "RGBA", (0, 0, 255, 0), (255, 255, 255)),
        ("solid.png", "LA", (90, 255), (90, 90, 90)),
    ],
)
def test_kinds_of_image(tmp_path, name, mode, colour, expected):
    Image.new(mode, (70, 41), colour).save(tmp_path / name)
    pixels = load_image(tmp_path / name, 32)
    assert pixels.shape == (32, 32, 3) and np.abs(pixels.astype(int) - expected).max() <= 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_every_orientation_agrees_with_pillow(tmp_path, suffix):
    for orientation in range(1, 9):
        exif, path = Image.Exif(), tmp_path / f"{orientation}.{suffix}"
        exif[274] = orientation
        Image.fromarray(RAMP).convert("RGB").save(path, exif=exif)
        assert np.array_equal(load_image(path, 16), ImageOps.exif_transpose(Image.open(path)))


def exif_of(*tags):
    """Each tag is a number, a type, a count and at most four bytes."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(
    ("exif", "quarter_turns"),
    [
        (exif_of((274, 3, 1, b"\6"), (282, 2, 3, b"72")), 1),
        (exif_of((274, 2, 2, b"6")), 1),
        (exif_of((274, 1, 1, b"\6")), 1),
        (exif_of((274, 2, 3, b"up")), 0),
        (b"Exif\0\0not a TIFF header", 0),
    ],
    ids=["resolution as text", "orientation as text", "as a byte", "as a word", "no tags"],
)
def test_odd_exif(tmp_path, exif, quarter_turns):
    Image.fromarray(np.rot90(RAMP, quarter_turns)).save(tmp_path / "odd.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "odd.png", 16)[..., 0], RAMP)


@pytest.mark.parametrize("white", [1023, 65535])
def test_a_deep_pgm_says_what_is_white(tmp_path, white):
    values = np.rint(RAMP / 255 * white).astype(">u2")
    (tmp_path / "deep.pgm").write_bytes(b"P5 16 16 %d\n" % white + values.tobytes())
    assert np.abs(load_image(tmp_path / "deep.pgm", 16)[..., 0].astype(int) - RAMP).max() <= 1


def test_a_tiff_of_twelve_bits(tmp_path):
    packed = int("".join(f"{16 * value:012b}" for value in range(256)), 2).to_bytes(384)
    tags = {256: 16, 257: 16, 258: 12, 262: 1, 273: 100, 278: 16, 279: len(packed)}
    header = exif_of(*((tag, 3, 1, struct.pack("<H", value)) for tag, value in tags.items()))[6:]
    (tmp_path / "twelve.tif").write_bytes(header.ljust(100, b"\0") + packed)
    assert np.array_equal(load_image(tmp_path / "twelve.tif", 16)[..., 0], RAMP)


@pytest.mark.parametrize(("kind", "white"), [("f4", 1), ("f4", 255), ("i4", 255)])
def test_wide_values_of_a_usual_range(tmp_path, kind, white):
    Image.fromarray((RAMP * (white / 255)).astype(kind)).save(tmp_path / "wide.tif")
    assert np.array_equal(load_image(tmp_path / "wide.tif", 16)[..., 0], RAMP)


@pytest.mark.parametrize(("kind", "scale"), [("f4", 0.01), ("f4", -0.001), ("f4", np.nan), ("i4", 16)])
def test_wide_values_of_any_other_range(tmp_path, kind, scale):
    Image.fromarray(RAMP.astype(kind) * scale).save(tmp_path / "wide.tif")
    with pytest.raises(UnreadableImage, match="which is white"):
        load_image(tmp_path / "wide.tif", 16)


def test_ghostscript_is_never_run(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *arguments: calls.append(arguments))
    Image.fromarray(RAMP).save(tmp_path / "bare.png", "EPS")
    eps = (tmp_path / "bare.png").read_bytes()
    fields = {(3, 60): b"\1\0", (3, 20): b"\x10", (3, 30): b"\x10", (3, 120): b"\5", (8, 10): eps}
    iptc = b"".join(struct.pack(">BBBH", 0x1C, *tag, len(value)) + value for tag, value in fields.items())
    (tmp_path / "wrapped.png").write_bytes(iptc)
    assert not decodes(tmp_path / "bare.png") and not decodes(tmp_path / "wrapped.png") and not calls


def display_p3():
    """The sRGB profile with Display P3's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"rXYZ": (0.5151, 0.2412, -0.0011), b"gXYZ": (0.292, 0.6922, 0.0419)}
    for tag, xyz in (primaries | {b"bXYZ": (0.1571, 0.0666, 0.7841)}).items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize("suffix", ["jpg", "png", "heic"])
def test_a_colour_profile_is_applied_unless_it_is_damaged(tmp_path, suffix):
    stored = (234, 51, 35)  # sRGB's red in Display P3
    for profile, shown in ((display_p3(), (255, 0, 0)), (display_p3()[:150], stored)):
        Image.new("RGB", (64, 64), stored).save(path := tmp_path / f"a.{suffix}", icc_profile=profile)
        assert np.abs(load_image(path, 8).astype(int) - shown).max() <= 8


def test_an_srgb_profile_costs_nothing():
    assert _to_srgb(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), "RGB") is None


def test_the_error_names_the_file_once(tmp_path):
    with pytest.raises(UnreadableImage, match=rf"^{tmp_path} cannot be read \(not a file\)\.$"):
        load_image(tmp_path, 8)
