"""Odd but playable files are read as a player reads them. Files that are cut short are refused."""

import shutil
import struct

import av
import pytest

from objectplay.core.errors import UserError
from objectplay.pipeline.media.inspect import inspect_video
from tests.clips import (
    AV1,
    IBBP,
    PANEL,
    VP9,
    assert_same_frames,
    ffmpeg_frames,
    make_clip,
    run_ffmpeg,
    x264,
    x265,
)
from tests.support import DATA, build, needs_data, read_samples

H264 = x264(f"{IBBP}:keyint=10")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 30, **H264)


@pytest.fixture(scope="module")
def truth(clip):
    return ffmpeg_frames(clip)[0]


def overwrite(path, marker, offset, data):
    content = bytearray(path.read_bytes())
    start = content.index(marker) + offset
    content[start : start + len(data)] = data
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "pictures", "place", "default"),
    [("a.mkv", 1, 0, 0), ("a.mkv", 1, 1, 0), ("a.mp4", 3, 0, 0), ("a.mp4", 30, 0, 1), ("a.ts", 1, 0, 0)],
)
def test_a_larger_still_beside_the_moving_track(tmp_path, clip, truth, name, pictures, place, default):
    still = make_clip(tmp_path / "still.mp4", pictures, vf="scale=320:192")
    first, second = (clip, still) if place else (still, clip)
    flags = [f"-disposition:{default}", "default", f"-disposition:{1 - default}", 0]
    run_ffmpeg("-i", first, "-i", second, "-map", 0, "-map", 1, "-c", "copy", *flags, tmp_path / name)
    assert_same_frames(tmp_path / name, truth, [0, 25])


@pytest.mark.parametrize(
    ("options", "restart"),
    [
        (H264, False),
        (H264, True),
        (x265("keyint=10"), False),
        ({"vcodec": "mpeg2video", "bf": 2}, False),
    ],
    ids=["h264", "times restart", "hevc", "mpeg2"],
)
def test_segments_joined_with_cat(tmp_path, options, restart):
    parts = [
        make_clip(
            tmp_path / f"{n}.ts", 10, n, fps=25, output_ts_offset=1 + 0.4 * n * (not restart), **options
        )
        for n in range(3)
    ]
    video = tmp_path / "joined.ts"
    video.write_bytes(b"".join(part.read_bytes() for part in parts))
    with av.open(video) as file:
        assert any(packet.is_corrupt for packet in file.demux())
    assert_same_frames(video, ffmpeg_frames(video)[0], [9, 10, 29])
    assert inspect_video(video).seconds() == pytest.approx([number / 25 for number in range(30)])


@pytest.mark.parametrize("options", [x264("keyint=30"), x265("keyint=30")], ids=["h264", "hevc"])
def test_transport_packets_that_are_really_lost(tmp_path, options):
    video = make_clip(tmp_path / "lost.ts", 40, **options)
    with av.open(video) as file:
        place = [packet.pos for packet in file.demux()][12]
    content = video.read_bytes()
    video.write_bytes(content[:place] + content[place + 188 :])
    with pytest.raises(UserError, match=r"lost\.ts: is damaged"):
        inspect_video(video)


def misstate(tmp_path, clip, kind):
    """A whole file that states a length which it does not have."""
    container, how = kind.split(": ")
    video = tmp_path / f"a.{container}"
    if how.startswith("streamed"):
        video.write_bytes(
            run_ffmpeg("-i", clip, "-c", "copy", "-f", {"mkv": "matroska"}.get(container, container), "-")
        )
    else:
        run_ffmpeg("-i", clip, "-c", "copy", video)
    if container == "avi" and how != "streamed":
        with av.open(video) as file:
            length = 2**32 - 1 if "streamed" in how else file.streams.video[0].frames * 3 // 2
        overwrite(video, b"strh", 40, struct.pack("<I", length))
    elif container == "mkv" and how != "streamed":
        overwrite(video, b"\x44\x89\x88", 3, struct.pack(">d", 3600e3 if "hour" in how else 1400))
        if "open" in how:  # a segment of unknown size, as a browser's recorder writes it
            overwrite(video, b"\x18\x53\x80\x67", 4, b"\x01" + b"\xff" * 7)
    elif container == "flv":
        overwrite(video, b"duration\0", 9, struct.pack(">d", 1.6))
    return video


@pytest.mark.parametrize(
    "kind",
    [
        "avi: streamed",
        "avi: streamed, another placeholder",
        "avi: too long",
        "mkv: streamed",
        "mkv: open, too long",
        "mkv: too long",
        "mkv: an hour",
        "flv: too long",
    ],
)
def test_a_wrong_length_is_told_from_a_cut(tmp_path, clip, truth, kind):
    video = misstate(tmp_path, clip, kind)
    assert_same_frames(video, truth, [0, 29])
    whole = video.read_bytes()
    with av.open(video) as file:
        last_gop = [packet.pos for packet in file.demux() if packet.is_keyframe][-1]
    cuts = [whole[: last_gop + 100]]
    if "streamed" not in kind and "open" not in kind:  # else nothing says that more was to come
        cuts += [whole[: last_gop - 8 * (video.suffix == ".avi")], whole[:last_gop].ljust(len(whole), b"\0")]
    for cut in cuts:
        video.write_bytes(cut)
        with pytest.raises(UserError, match=r"a\.\w+: .*cut short"):
            inspect_video(video)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h264.mp4", H264),
        ("hevc.mkv", x265("keyint=10")),
        ("vp9.mkv", VP9 | {"g": 10}),
        ("vp8.webm", {"vcodec": "libvpx", "g": 10, "cpu-used": 8}),
        ("av1.mp4", AV1 | {"g": 10}),
    ],
)
def test_a_stream_that_starts_in_mid_gop(tmp_path, name, options):
    whole, video = make_clip(tmp_path / f"whole_{name}", 30, **options), tmp_path / name
    run_ffmpeg("-i", whole, "-c", "copy", "-bsf:v", r"noise=drop=lt(n\,4)", video)
    assert_same_frames(video, ffmpeg_frames(whole)[0][10:], [0, 19])


def test_a_damaged_first_keyframe_is_no_late_start(tmp_path):
    video = make_clip(tmp_path / "a.mkv", 20, g=10, **VP9)
    overwrite(video, b"\x49\x83\x42", 0, b"\0\0\0")  # VP9's sync code
    with pytest.raises(UserError, match=r"a\.mkv"):
        inspect_video(video)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("edges", ["crop_left=32", "crop_left=2:crop_top=6:crop_right=10:crop_bottom=4"])
def test_edges_that_the_codec_crops(tmp_path, clip, codec, edges):
    source = clip if codec == "h264" else make_clip(tmp_path / "hevc.mp4", 5, **x265(""))
    run_ffmpeg("-i", source, "-c", "copy", "-bsf:v", f"{codec}_metadata={edges}", tmp_path / "a.mp4")
    assert_same_frames(tmp_path / "a.mp4", ffmpeg_frames(tmp_path / "a.mp4")[0], [0, 4])


@pytest.mark.parametrize("degrees", [89.999, 270.001, 179.7, -0.3])
def test_a_rotation_that_is_almost_a_right_angle(tmp_path, clip, degrees):
    run_ffmpeg("-display_rotation", degrees, "-i", clip, "-c", "copy", tmp_path / "a.mp4")
    assert_same_frames(tmp_path / "a.mp4", ffmpeg_frames(tmp_path / "a.mp4")[0], [3])


def test_other_display_matrices(tmp_path, clip, truth):
    video = tmp_path / "a.mp4"
    run_ffmpeg("-display_rotation", 45, "-i", clip, "-c", "copy", video)
    with pytest.raises(UserError, match=r"a\.mp4: .* 45°"):
        inspect_video(video)
    overwrite(video, b"tkhd", 44, bytes(36))
    assert_same_frames(video, truth, [3])


@needs_data
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("two_headers.mp4", 150),
        ("still_track.mkv", 90),
        ("joined.ts", 90),
        ("streamed.avi", 90),
        ("wall_clock.webm", 90),
        ("left_margin.mp4", 90),
        ("almost_90.mp4", 90),
        ("starts_mid_gop.mkv", 50),
    ],
)
def test_sample_files(tmp_path, name, count):
    (tmp_path / "videos").mkdir()
    video = tmp_path / "videos" / name
    shutil.copy(DATA / "faults" / name, video)
    truth = ffmpeg_frames(video)[0]
    samples = read_samples(build(tmp_path, [(name, "toy", 1, n, *PANEL) for n in (0, count - 1)]) / "1fps")
    assert len(truth) == count and len(samples) >= count // 30
    assert_same_frames(video, truth, [sample["frame"] for sample in samples])
