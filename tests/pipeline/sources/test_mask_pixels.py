"""Masks as people's programs save them give the objects that were drawn, or are refused."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from objectplay.core.errors import UserError
from tests.clips import encode, make_clip
from tests.pipeline.sources.test_formats import built, write_frames

FIRST, SECOND = [20, 24, 41, 47], [100, 30, 31, 33]
RED, GREEN = (200, 0, 0), (0, 160, 0)


def drawn(mode, background, *values, scale=1):
    image = Image.new(mode, (160 * scale, 96 * scale), background)
    for box, value in zip((FIRST, SECOND), values, strict=False):
        left, top, width, height = np.multiply(box, scale)
        ImageDraw.Draw(image).ellipse([left, top, left + width - 1, top + height - 1], value)
    return image


def scaled(mode, background, *values, by=0.5):
    image = drawn(mode, background, *values, scale=2 if by < 1 else 1)
    return image.resize((round(image.width * by), round(image.height * by)), Image.Resampling.BILINEAR)


def deep(*values):
    return Image.fromarray(
        np.array([0, *values], np.uint16)[np.asarray(drawn("L", 0, *range(1, len(values) + 1)))]
    )


def with_palette(image, *colours):
    image.putpalette([level for colour in colours for level in colour])
    return image


def cut_out():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8))
    image.putalpha(drawn("L", 0, 255))
    return image


def with_halo():
    core = drawn("L", 0, 255)
    return Image.fromarray(np.maximum(core, np.asarray(core.filter(ImageFilter.MaxFilter(13))) // 3))


def boxes_from(mask, suffix="png", frames="videos/mug/blue", masks="videos/mug/blue_masks"):
    write_frames(frames, 2)
    Path(masks).mkdir(parents=True)
    for frame in range(2):
        mask.save(f"{masks}/f{frame}.{suffix}")
    return sorted(sample["box"] for sample in built("masks"))


ONE = {
    "colour in JPEG": (drawn("RGB", 0, RED), "jpg"),
    "blue in JPEG": (drawn("RGB", 0, (0, 0, 128)), "jpg"),
    "colour in JPEG on white": (drawn("RGB", "white", RED), "jpg"),
    "colour in WebP": (drawn("RGB", 0, GREEN), "webp"),
    "dark grey in JPEG": (drawn("L", 0, 76), "jpg"),
    "black on white in JPEG": (drawn("L", 255, 0), "jpg"),
    "black on white": (drawn("1", 1, 0), "png"),
    "viridis": (drawn("RGB", (68, 1, 84), (253, 231, 36)), "png"),
    "colour scaled down": (scaled("RGB", 0, RED), "png"),
    "colour scaled up": (scaled("RGB", 0, RED, by=3), "png"),
    "dark grey scaled": (scaled("L", 0, 100), "png"),
    "scaled, with a palette": (scaled("RGB", 0, RED).quantize(16), "png"),
    "background is not number 0": (with_palette(drawn("P", 1, 0), RED, (0, 0, 0)), "png"),
    "black on clear": (drawn("RGBA", (255, 0, 0, 0), "black"), "png"),
    "scaled, on clear": (scaled("RGBA", 0, RED, by=3), "png"),
    "a cut-out": (cut_out(), "png"),
    "16 bits": (deep(65535), "png"),
    "ignored in MOTS": (deep(2001, 10_000), "png"),
    "void without a palette": (drawn("L", 0, 1, 255), "png"),
    "floats": (drawn("F", 0, 1.0), "tif"),
    "a halo": (with_halo(), "png"),
}
TWO = {
    "MOTS": deep(1001, 1002),
    "numbers of one colour": with_palette(drawn("P", 0, 1, 2), *[(0, 0, 0)] * 3),
    "high ids": deep(40_001, 40_002),
    "flat greys": drawn("L", 0, 100, 200),
    "bright greys": drawn("L", 0, 128, 255),
    "ids on white": drawn("L", 255, 1, 2),
    "colours on white": drawn("RGB", "white", RED, "black"),
    "colours on clear": drawn("RGBA", (*RED, 0), RED, "black"),
}
LOSSY = {
    "colours in JPEG": (drawn("RGB", 0, RED, GREEN), "jpg"),
    "greys in JPEG": (drawn("L", 0, 100, 200), "jpg"),
    "ids in JPEG": (drawn("L", 0, 1, 2), "jpg"),
    "colours scaled": (scaled("RGB", 0, RED, GREEN), "png"),
    "colours on clear scaled": (scaled("RGBA", 0, RED, GREEN, by=3), "png"),
    "ids scaled down": (scaled("L", 0, 1, 2), "png"),
    "ids scaled up": (scaled("L", 0, 1, 2, by=3), "png"),
    "16 bits scaled": (deep(1001, 1002).resize((240, 144), Image.Resampling.BILINEAR), "png"),
}


@pytest.mark.parametrize("case", ONE)
def test_one_object(case):
    assert boxes_from(*ONE[case]) == [pytest.approx(FIRST, abs=1.5)]


@pytest.mark.parametrize("case", TWO)
def test_two_objects(case):
    assert boxes_from(TWO[case]) == [FIRST, SECOND]


@pytest.mark.parametrize("case", LOSSY)
def test_objects_that_have_blended_are_refused(case):
    with pytest.raises(UserError, match="blue_masks: saved or scaled with loss"):
        boxes_from(*LOSSY[case])


def test_greys_that_touch_are_objects_too():
    stripes = np.pad(np.repeat([[50, 100, 150, 200, 250]], 20, 1).repeat(60, 0), [(18, 18), (30, 30)])
    assert boxes_from(Image.fromarray(np.uint8(stripes))) == [[30 + 20 * i, 18, 20, 60] for i in range(5)]


def test_a_background_that_is_not_black_is_named_at_every_build(capsys):
    boxes_from(drawn("RGB", "white", RED))
    built("masks")
    assert capsys.readouterr().err.count("#ffffff is read as the background") == 2


@pytest.mark.parametrize(
    ("mask", "options", "boxes"),
    [
        (drawn("RGB", 0, RED, GREEN), {"vcodec": "ffv1", "pix_fmt": "bgr0"}, [FIRST, SECOND]),
        (drawn("RGB", "white", "black"), {}, [FIRST]),
    ],
)
def test_a_video_of_masks_is_read_alike(mask, options, boxes):
    make_clip(Path("videos/mug/blue/rgb_video.mp4"), 2, fps=30)
    encode(Path("videos/mug/blue/mask_video.mkv"), [np.asarray(mask)] * 2, fps=30, **options)
    assert sorted(sample["box"] for sample in built("masks")) == [pytest.approx(b, abs=1) for b in boxes]


@pytest.mark.parametrize(
    ("frames", "masks", "name"),
    [
        ("images/blue", "masks/blue", "blue"),
        ("images/mug/blue", "instances/mug/blue", "mug_blue"),
        ("mug/blue/images", "mug/blue/instances", "mug_blue"),
        ("mug/images/blue", "mug/masks/blue", "mug_blue"),
    ],
)
def test_a_tree_of_masks_beside_a_tree_of_pictures(frames, masks, name):
    assert boxes_from(drawn("L", 0, 255), "png", f"videos/{frames}", f"videos/{masks}") == [FIRST]
    assert built("masks")[0]["object"] == name
