"""What the task `objects` builds from: folders named after objects, and photographs of any shape."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from pillow_heif import from_pillow

from objectplay.core.errors import UserError
from objectplay.pipeline.sources.layout import numbered_layout
from objectplay.pipeline.sources.video_folder import VideoFolder
from tests.scenes import write_scene
from tests.support import cli, pixels_of, read_samples


def photograph(path, width=120, height=90, turned=False):
    """Its central square is red above and blue below, and the rest is green."""
    pixels, side = np.full((height, width, 3), (0, 255, 0), np.uint8), min(width, height)
    square = pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    square[: side // 2], square[side // 2 :] = (255, 0, 0), (0, 0, 255)
    image, exif = Image.fromarray(pixels), Image.Exif()
    if turned:
        image, exif[ExifTags.Base.Orientation] = image.transpose(Image.Transpose.ROTATE_90), 6
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.lower().endswith(".heic"):
        from_pillow(image).save(path, exif=exif.tobytes(), quality=90)
    else:
        image.save(path, exif=exif)


def build(*changes, boxes="whole"):
    cli("build", "things", "--boxes", boxes, "--out", "shards", S=["task=objects", *changes])


def test_every_photograph_is_used_upright_at_every_rate():
    photograph("things/My mug/1.jpg", 1600, 1200)
    photograph("things/My mug/2.JPG", 600, 900, turned=True)
    photograph("things/My mug/3.HEIC", 128, 192, turned=True)
    photograph("things/My mug/10.png", 300, 60)
    photograph("things/pens/red/a.jpg")
    build()
    for rate in ("1fps", "3fps"):
        samples = read_samples(Path("shards", rate))
        assert [(s["object"], s["split"], s["crop"]) for s in samples] == [
            ("My mug", "train", [200, 0, 1200, 1200]),
            ("My mug", "train", [0, 150, 600, 600]),
            ("My mug", "train", [0, 32, 128, 128]),
            ("My mug", "test", [120, 0, 60, 60]),
            ("pens_red", "train", [15, 0, 90, 90]),
        ]
        for pixels in map(pixels_of, samples):
            assert np.abs(pixels[2:28, 2:62].mean((0, 1)) - (0, 0, 255)).max() < 8
            assert np.abs(pixels[36:62, 2:62].mean((0, 1)) - (255, 0, 0)).max() < 8


def test_photographs_beside_videos_count_as_one_more_video(model):
    write_scene(Path("things/cube/a.mp4"))
    for name in ("cube/1.jpg", "cube/2.jpg", "stray.jpg"):
        photograph(f"things/{name}")
    build(boxes="auto")
    found = {
        (s["object"], s["video"], s["split"], s["box_source"]) for s in read_samples(Path("shards/3fps"))
    }
    assert found == {("cube", "cube/a.mp4", "train", "tracked"), ("cube", "cube", "test", "tracked")}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["mug/1.jpg", "mug/garden/1.jpg"], "mug/ holds the folder garden/"),
        (["train/mug/1.jpg", "test/mug/1.jpg"], r"\{split\}/\{object\}"),
        (["1.jpg", "2.jpg"], "Put those of each object in a folder"),
    ],
)
def test_an_ambiguous_folder_is_refused(names, message):
    for name in names:
        photograph(f"things/{name}")
    with pytest.raises(UserError, match=message):
        build()


def test_a_photograph_that_cannot_be_read_is_named():
    photograph("things/mug/1.jpg")
    Path("things/mug/2.heic").write_text("not a picture")
    with pytest.raises(UserError, match=r"mug/2\.heic cannot be read"):
        build()


@pytest.mark.parametrize(
    ("video", "labels"),
    [
        ("mug.mp4", ("", "mug")),
        ("mug_01/kitchen_1.MOV", ("", "mug_01")),
        ("cups/blue/a.mp4", ("cups", "blue")),
        ("cups/blue", ("cups", "blue")),
        ("mug/images", ("", "mug")),
    ],
)
def test_the_object_is_the_folder_that_holds_its_videos(video, labels):
    assert VideoFolder(Path(), task="objects").labels(video)[:2] == labels


def test_under_classes_mixed_shapes_are_photographs_and_unused_pictures_are_named(capsys):
    for name, shape in {"blue/1.jpg": (120, 90), "blue/2.gif": (90, 120), "lone/1.jpg": (120, 90)}.items():
        photograph(f"things/mug/{name}", *shape)
    cli("build", "things", "--boxes", "whole", "--out", "shards")
    assert [sample["crop"] for sample in read_samples(Path("shards/1fps"))] == [
        [15, 0, 90, 90],
        [0, 15, 90, 90],
    ]
    assert "such as things/mug/lone, are not used" in capsys.readouterr().err


def test_only_names_that_plainly_number_objects_get_another_layout():
    assert numbered_layout(f"cow/cow_{n:02}_{take}" for n in (1, 2) for take in ("high", "low"))
    assert not numbered_layout(["mug/mug_1_kitchen", "mug/mug_2_garden"])
    assert not numbered_layout(["mug/mug_1_kitchen", "mug/mug_1_garden"])
