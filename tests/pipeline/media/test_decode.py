"""Every crop comes from the frame that its metadata names, as ffmpeg's own sequential decode counts them."""

import shutil
import struct

import av
import numpy as np
import pytest

from objectplay.core.errors import UserError
from objectplay.pipeline.media import decode
from objectplay.pipeline.media.crop import Cropper, resize
from objectplay.pipeline.media.inspect import inspect_video
from objectplay.pipeline.stages import extract
from tests.clips import (
    IBBP,
    PANEL,
    assert_same_frames,
    cells_of,
    ffmpeg_frames,
    make_clip,
    number_in,
    run_ffmpeg,
    x264,
    x265,
)
from tests.support import DATA, build, needs_data, pixels_of, read_samples


def colours(matrix, range_):
    scale = f"scale=out_color_matrix={matrix}:out_range={range_}"
    return {"vf": scale, "colorspace": {"bt601": "smpte170m"}.get(matrix, matrix), "color_range": range_}


UNEVEN = {"vf": "setpts='N+floor(N/7)*3'", "fps_mode": "passthrough"}
SKIPPABLE = {
    "ibbp.mp4": x264(f"{IBBP}:keyint=15"),
    "pyramid.mp4": x264("bframes=5:b-adapt=0:b-pyramid=normal:ref=5:keyint=24:scenecut=0"),
    "open_gop.mp4": x264(f"{IBBP}:keyint=12:open-gop=1"),
    "open_pyramid.mkv": x264("bframes=3:b-adapt=0:keyint=14:open-gop=1:scenecut=0"),
    "one_gop.mov": x264(f"{IBBP}:keyint=infinite"),
    "p_only.mp4": x264("bframes=0:keyint=20"),
    "all_intra.mp4": x264("keyint=1"),
    "fragmented.mp4": x264(f"{IBBP}:keyint=15", movflags="frag_keyframe+empty_moov"),
    "transport.ts": x264(f"{IBBP}:keyint=15"),
    "late_start.mp4": x264(f"{IBBP}:keyint=15", output_ts_offset=7.3),
    "variable_rate.mp4": x264(f"{IBBP}:keyint=15", **UNEVEN),
    "hevc.mp4": x265("keyint=16"),
    "hevc_layers.mov": x265("keyint=32:temporal-layers=3:bframes=7:b-adapt=0"),
    "hevc_10_bit.mkv": x265("keyint=16", pix_fmt="yuv420p10le"),
    "vp9.webm": {"vcodec": "libvpx-vp9", "g": 20, "cpu-used": 5},
    "av1.mp4": {"vcodec": "libaom-av1", "g": 20, "cpu-used": 8},
    "prores.mov": {"vcodec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "yuv444.mp4": {"pix_fmt": "yuv444p"},
    "odd_size.webm": {"vcodec": "libvpx-vp9", "cpu-used": 5, "vf": "format=rgb24,crop=159:95:0:0"},
    "bt709.mp4": colours("bt709", "tv"),
    "bt601.mp4": colours("bt601", "tv"),
    "full_range.mp4": colours("bt709", "pc"),
    "full_range.webm": {"vcodec": "libvpx-vp9", "cpu-used": 5, **colours("bt709", "pc")},
}
OTHERS = {
    "intra_refresh.mp4": x264("intra-refresh=1:keyint=12:bframes=0"),
    "shared_times.mkv": x264("bframes=0", vf="setpts='N+floor(N/7)*3-eq(N,12)'", fps_mode="passthrough"),
    "interlaced.m2ts": x264("keyint=15", flags="+ildct+ilme"),
    "no_timestamps.h264": x264(f"{IBBP}:keyint=15"),
    "h264.avi": x264(f"{IBBP}:keyint=15"),
    "mpeg4.avi": {"vcodec": "mpeg4", "bf": 2, "q:v": 3},
    "mjpeg.avi": {"vcodec": "mjpeg", "pix_fmt": "yuvj422p", "q:v": 3},
    "mpeg2.mpg": {"vcodec": "mpeg2video", "bf": 2, "q:v": 3},
    "vp8.webm": {"vcodec": "libvpx", "b:v": "1M"},
    "flash.flv": x264(f"{IBBP}:keyint=15"),
    "windows.wmv": {"vcodec": "wmv2", "q:v": 3},
    "rgb.mov": {"vcodec": "png", "pix_fmt": "rgba"},
    "grey.mkv": {"vcodec": "ffv1", "pix_fmt": "gray"},
}


def check_against_ffmpeg(video, box=PANEL, even_times=False):
    frames, seconds = ffmpeg_frames(video)
    if even_times:  # ffmpeg itself can only guess these
        seconds = np.arange(len(frames)) * 1001 / 30000
    rows = [(video.name, "toy", 1, frame, *box) for frame in (0, len(frames) - 1)]
    shards = build(video.parent.parent, rows, S=["crops.rates=[1,3,7]", f"crops.size={box[2]}"])
    left, top, width, height = box
    for rate in (1, 3, 7):
        samples = read_samples(shards / f"{rate}fps")
        assert len(samples) >= int(seconds[-1] * rate * 0.8) and samples[0]["frame"] == 0
        for sample in samples:
            truth, crop = frames[sample["frame"], top : top + height, left : left + width], pixels_of(sample)
            assert sample["crop"] == list(box)
            assert number_in(crop) == number_in(truth)
            assert np.abs(cells_of(crop) - cells_of(truth)).max() <= 4
            assert sample["timestamp"] == pytest.approx(seconds[sample["frame"]], abs=1e-3)
            distances = np.abs(np.subtract(seconds, sample["step"] / rate))
            assert distances[sample["frame"]] <= distances.min() + 1e-3
    return frames


@pytest.mark.parametrize("name", [*SKIPPABLE, *OTHERS])
def test_codecs_and_containers(tmp_path, name):
    video = make_clip(tmp_path / "videos" / name, **(SKIPPABLE | OTHERS)[name])
    frames = check_against_ffmpeg(video, even_times=name.endswith((".h264", ".avi")))
    left, top, side, _ = PANEL
    assert [number_in(frame[top : top + side, left : left + side]) for frame in frames] == list(range(70))


@pytest.mark.parametrize("fault", ["next frame", "previous frame", "other matrix", "other range"])
def test_the_comparisons_with_ffmpeg_notice(tmp_path, monkeypatch, fault):
    video = make_clip(tmp_path / "videos/a.mp4", 35, **SKIPPABLE["bt709.mp4"])
    truth, cut = check_against_ffmpeg(video), Cropper.cut
    assert_same_frames(video, truth, [5, 20])
    with av.open(video) as file:
        frames = list(file.decode(video=0))

    def faulty(self, frame, rectangle):
        shift = {"next frame": 1, "previous frame": -1}.get(fault, 0)
        frame = frames[np.clip(frame.pts // 1001 + shift, 0, 34)]
        frame.colorspace = 6 if fault == "other matrix" else 1
        frame.color_range = 2 if fault == "other range" else 1
        return cut(self, frame, rectangle)

    monkeypatch.setattr(Cropper, "cut", faulty)
    shutil.rmtree(tmp_path / ".shards.scratch")
    with pytest.raises(AssertionError):
        check_against_ffmpeg(video)
    with pytest.raises(AssertionError):
        assert_same_frames(video, truth, [5, 20])


def test_a_failure_in_cropping_names_the_video(tmp_path, monkeypatch):
    make_clip(tmp_path / "videos/a.mp4", 3)
    monkeypatch.setattr(extract, "to_jpeg", lambda image, size, _: resize(image[:0], size))
    with pytest.raises(UserError, match=r"a\.mp4: frame 0 cannot be cropped \(.*resize"):
        build(tmp_path, [("a.mp4", "toy", 1, 0, *PANEL)])


@pytest.mark.parametrize("name", SKIPPABLE)
def test_skipping_changes_no_pixel(tmp_path, name):
    video = make_clip(tmp_path / name, **SKIPPABLE[name])
    with av.open(video) as file:
        everything = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    found, random = inspect_video(video), np.random.default_rng(0)
    for trial, count in enumerate([1, 1, 1, 2, 2, 3, 3, 5, 5, 8, 20, 70]):
        wanted = sorted(random.choice(70, count, replace=False).tolist())
        frames = decode.decode_sparsely(video, found, wanted, threads=1 + trial % 2)
        for number, frame in zip(wanted, frames, strict=True):
            assert np.array_equal(frame.to_ndarray(format="rgb24"), everything[number])


def test_only_the_needed_frames_are_decoded(tmp_path, monkeypatch):
    video = make_clip(tmp_path / "a.mp4", **SKIPPABLE["ibbp.mp4"])
    decoded, original = [], decode._decode_needed
    monkeypatch.setattr(
        decode, "_decode_needed", lambda *a: (decoded.append(f.pts) or f for f in original(*a))
    )
    list(decode.decode_sparsely(video, inspect_video(video), [4, 45], threads=1))
    assert [tick // 1001 for tick in decoded] == [0, 3, 4, 6, 45]


@pytest.mark.parametrize(
    ("tag", "corner"),
    [
        ("-display_rotation 90", (16, 56)),
        ("-display_rotation 180", (56, 16)),
        ("-display_rotation -90", (16, 40)),
        ("-display_hflip", (56, 16)),
        ("-display_vflip", (40, 16)),
        ("-display_rotation 90 -display_hflip", (16, 56)),
        ("-display_rotation 90 -display_vflip", (16, 40)),
    ],
)
def test_rotation_tags(tmp_path, tag, corner):
    (tmp_path / "videos").mkdir()
    video = tmp_path / "videos/turned.mp4"
    run_ffmpeg(*tag.split(), "-i", make_clip(tmp_path / "plain.mp4", 40), "-c", "copy", video)
    check_against_ffmpeg(video, (corner[0] + 1, corner[1] - 1, 64, 64))


@pytest.mark.parametrize("edit", ["trimmed", "trimmed_open_gop", "decode_order", "with_sound", "joined"])
def test_everyday_edits(tmp_path, edit):
    (tmp_path / "videos").mkdir()
    video = tmp_path / "videos/edited.mp4"
    plain = make_clip(
        tmp_path / "plain.mp4", 90, **SKIPPABLE["open_gop.mp4" if "open" in edit else "ibbp.mp4"]
    )
    if edit.startswith("trimmed"):  # without encoding, so an edit list hides the first frames
        run_ffmpeg("-ss", 0.7, "-i", plain, "-c", "copy", video)
    elif edit == "decode_order":
        run_ffmpeg("-i", plain, "-c", "copy", "-bsf:v", "setts=pts=N*1001:dts=N*1001", video)
    elif edit == "with_sound":
        video = video.with_suffix(".mkv")
        run_ffmpeg("-f", "lavfi", "-i", "sine=d=5", "-i", plain, "-map", 0, "-map", 1, "-c:v", "copy", video)
    else:
        (tmp_path / "list.txt").write_text("file plain.mp4\nfile plain.mp4\n")
        run_ffmpeg("-f", "concat", "-i", tmp_path / "list.txt", "-c", "copy", video)
    check_against_ffmpeg(video, even_times=edit == "decode_order")


def test_a_stream_that_changes_its_size(tmp_path):
    parts = [make_clip(tmp_path / "a.h264", 30), make_clip(tmp_path / "b.h264", 30, vf="scale=320:192")]
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    check_against_ffmpeg(tmp_path / "videos/both.h264", even_times=True)


def test_margins_that_the_container_hides(tmp_path):
    stored = make_clip(tmp_path / "a.mov", 35, vcodec="rawvideo", pix_fmt="uyvy422", vtag="2vuy")
    head, _, tail = stored.read_bytes().rpartition(b"clap")
    stored.write_bytes(head + b"clap" + struct.pack(">8i", 128, 1, 80, 1, 4, 1, -2, 1) + tail[32:])
    (tmp_path / "videos").mkdir()
    run_ffmpeg("-display_rotation", 90, "-i", stored, "-c", "copy", tmp_path / "videos/a.mov")
    assert check_against_ffmpeg(tmp_path / "videos/a.mov", (10, 44, 64, 64)).shape[1:3] == (128, 80)


def test_pixels_that_are_not_square(tmp_path):
    make_clip(tmp_path / "videos/wide.mp4", 5, vf="scale=80:96,setsar=2")
    (sample,) = read_samples(build(tmp_path, [("wide.mp4", "toy", 1, 0, 20, 16, 32, 64)]) / "1fps")
    assert sample["crop"] == [20, 16, 32, 64]


@needs_data
@pytest.mark.parametrize("name", ["phone_portrait.mov", "phone_variable_rate.mov"])
def test_real_phone_clips(tmp_path, name):
    (tmp_path / "videos").mkdir()
    video = tmp_path / "videos" / name
    shutil.copy(DATA / "clips" / name, video)
    frames, seconds = ffmpeg_frames(video)
    rows = [(name, "toy", 1, frame, 31, 201, 224, 224) for frame in (0, len(frames) - 1)]
    samples = read_samples(build(tmp_path, rows, S=["crops.size=224", "crops.quality=100"]) / "3fps")
    assert frames.shape[1] > frames.shape[2] and len(samples) >= 2
    for sample in samples:
        errors = np.abs(frames[:, 201:425, 31:255].astype(int) - pixels_of(sample)).mean(axis=(1, 2, 3))
        assert errors.argmin() == sample["frame"]
        assert errors.min() < 0.7  # these scenes are so grey that a wrong matrix adds only about one level
        assert sample["timestamp"] == pytest.approx(seconds[sample["frame"]])
