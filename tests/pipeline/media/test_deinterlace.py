"""Interlaced frames lose their combing, and keep their numbers."""

import numpy as np
import pytest

from tests.clips import assert_same_frames, encode, ffmpeg_frames, our_frames, x264

FIELDS = {"flags": "+ildct+ilme"}
MPEG2 = {"vcodec": "mpeg2video", "q:v": 2}


def moving_bar(count, size=(96, 160)):
    frames = np.full((count, *size, 3), 40, np.uint8)
    for number, frame in enumerate(frames):
        frame[:, 8 * number : 8 * number + 24] = 220
    return frames


def interlaced(path, order, size=(96, 160), **options):
    """Eight frames, each woven from two pictures."""
    return encode(path, moving_bar(16, size), fps=50, vf=f"interlace=scan={order}:lowpass=0", **options)


def combing(frames):
    return np.abs(np.diff(frames.astype(int), axis=1)).mean()


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("h264.mp4", "tff", FIELDS),
        ("h264.m2ts", "bff", FIELDS),
        ("mpeg2.mpg", "tff", MPEG2 | FIELDS),
        ("mpeg2.ts", "bff", MPEG2 | FIELDS),
        ("dv.avi", "bff", {"vcodec": "dvvideo", "size": (576, 720)}),
        ("packed.mov", "tff", {"vcodec": "rawvideo", "pix_fmt": "uyvy422"}),
        ("only_the_container_says.mkv", "tff", {}),
        ("only_the_container_says.mkv", "bff", {}),
    ],
)
def test_each_frame_shows_its_first_field(tmp_path, name, order, options):
    video = interlaced(tmp_path / name, order, **options)
    ours = our_frames(video, range(8))
    assert combing(ours) < combing(ffmpeg_frames(video)[0]) / 10
    pictures = moving_bar(16, ours.shape[1:3])[:, 40].astype(int)
    nearest = [np.abs(pictures - frame[40:42].mean(axis=0)).mean(axis=(1, 2)).argmin() for frame in ours]
    assert nearest == list(range(0, 16, 2))
    assert_same_frames(video, ffmpeg_frames(video, "-vf", f"yadif=send_frame:{order}")[0], [0, 3, 7])


@pytest.mark.parametrize("first", ["progressive", "interlaced"])
@pytest.mark.parametrize("options", [x264("bframes=0"), MPEG2], ids=["h264", "mpeg2"])
def test_a_video_that_is_interlaced_in_part(tmp_path, options, first):
    detail = np.random.default_rng(0).integers(60, 200, (8, 96, 1, 1), np.uint8) + np.zeros(
        (160, 3), np.uint8
    )
    parts = [
        encode(tmp_path / "progressive.ts", detail, fps=25, **options),
        interlaced(tmp_path / "interlaced.ts", "tff", **options, **FIELDS),
    ]
    video = tmp_path / "both.ts"
    video.write_bytes(b"".join(part.read_bytes() for part in parts[:: 1 if first == "progressive" else -1]))
    plain, woven = np.split(our_frames(video, range(16)), 2)[:: 1 if first == "progressive" else -1]
    assert np.abs(plain.astype(int) - ffmpeg_frames(parts[0])[0]).max() <= 3
    assert combing(woven[1:-1]) < combing(ffmpeg_frames(parts[1])[0]) / 10
