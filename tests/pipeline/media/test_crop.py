import av
import cv2
import numpy as np
import pytest

from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.inspect import inspect_video
from tests.clips import make_clip


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p"])
def test_converting_a_part_gives_the_pixels_of_the_whole(tmp_path, pixel_format):
    video = make_clip(tmp_path / "a.mp4", 1, pix_fmt=pixel_format, colorspace="bt709")
    with av.open(video) as file:
        frame = next(file.decode(video=0))
    whole, cropper, random = (
        frame.to_ndarray(format="bgr24"),
        Cropper(inspect_video(video)),
        np.random.default_rng(0),
    )
    for _ in range(200):
        (left, right), (top, bottom) = (
            np.sort(random.choice(n + 1, 2, replace=False)).tolist() for n in (160, 96)
        )
        part = cropper.cut(frame, (left, top, right - left, bottom - top))
        assert np.array_equal(part, whole[top:bottom, left:right])


@pytest.mark.parametrize(
    "shape", [(300, 300), (449, 449), (650, 650), (895, 895), (1080, 1080), (1080, 1900)]
)
def test_resizing_does_not_alias(shape):
    stripes = np.zeros((*shape, 3), np.uint8)
    stripes[:, ::2] = 255
    ours, by_area = resize(stripes, 224), cv2.resize(stripes, (224, 224), interpolation=cv2.INTER_AREA)
    assert ours.shape == (224, 224, 3) and abs(ours.mean() - 127.5) < 2
    assert ours.std() < by_area.std() + 15
