"""No packet that leaves state in the decoder is skipped, and a video is known by its coded pictures."""

from fractions import Fraction

import av
import numpy as np
import pytest

from objectplay.pipeline.media.decode import decode_sparsely
from objectplay.pipeline.media.inspect import inspect_video
from tests.clips import AV1, IBBP, VP9, assert_same_frames, ffmpeg_frames, make_clip, run_ffmpeg, x264, x265

# Two recordings whose pictures do not decode with each other's headers.
RECORDINGS = {
    "h264": [x264(f"bframes=0:keyint=5:scenecut=0:{other}") for other in ("cabac=0", "cabac=1")],
    "hevc": [x265(f"bframes=0:keyint=5:open-gop=0:info=0:{other}") for other in ("signhide=0", "signhide=1")],
    "av1": [AV1 | {"g": 5, "colorspace": matrix} for matrix in ("smpte170m", "bt709")],
}
HEADERS = {"h264": "7|8", "hevc": "32-34", "av1": "1"}


def packets_of(path):
    with av.open(path) as file:
        packets = [(bytes(p), p.is_keyframe) for p in file.demux(video=0) if p.size]
        return packets, file.streams.video[0].codec_context.extradata


def write_packets(path, template, packets, extradata=None):
    """Mux (data, is_keyframe) pairs at 25 fps. `extradata` has new codec headers by packet number."""
    with av.open(template) as source, av.open(path, "w") as out:
        stream = out.add_stream_from_template(source.streams.video[0], opaque=True)
        for number, (data, is_keyframe) in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, Fraction(1, 25)
            packet.pts, packet.dts, packet.duration = number, number, 1
            if headers := (extradata or {}).get(number):
                kind = av.packet.packet_sidedata_type_from_literal("new_extradata")
                side_data = av.packet.PacketSideData(kind, len(headers))
                side_data.update(headers)
                packet.set_sidedata(side_data)
            out.mux(packet)
    return path


def without(units, source, out):
    run_ffmpeg("-i", source, "-c", "copy", "-bsf:v", f"filter_units=remove_types={units}", out)
    return out


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    return {
        codec: [make_clip(folder / f"{codec}{n}.mp4", 15, n, **options) for n, options in enumerate(pair)]
        for codec, pair in RECORDINGS.items()
    }


def assert_both_recordings(video, parts):
    truth = np.concatenate([ffmpeg_frames(part)[0] for part in parts])
    assert np.array_equal(ffmpeg_frames(video)[0], truth)
    assert not inspect_video(video).keyframes
    assert_same_frames(video, truth, [1, 26])
    assert_same_frames(video, truth, [22])


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_new_headers_beside_a_skipped_packet(tmp_path, recordings, codec):
    (first, _), (second, headers) = map(packets_of, recordings[codec])
    video = write_packets(tmp_path / "a.mp4", recordings[codec][0], first + second, {15: headers})
    assert_both_recordings(video, recordings[codec])


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_new_headers_inside_a_skipped_packet(tmp_path, recordings, codec, container):
    """Only the second recording's first packet has them."""
    streams = []
    for number, part in enumerate(recordings[codec]):
        run_ffmpeg("-i", part, "-c", "copy", tmp_path / f"{number}.{codec}")
        streams.append(packets_of(tmp_path / f"{number}.{codec}")[0])
    bare = packets_of(without(HEADERS[codec], tmp_path / f"1.{codec}", tmp_path / f"bare.{codec}"))[0]
    packets = streams[0] + streams[1][:1] + bare[1:]
    if container == "ts":  # its muxer would put the first headers before each keyframe that has none
        with av.open(video := tmp_path / "a.ts", "w") as out:
            stream = out.add_mux_stream(codec, width=160, height=96)
            for number, (data, _) in enumerate(packets):
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.pts, packet.dts = (
                    stream,
                    Fraction(1, 25),
                    number,
                    number,
                )
                out.mux(packet)
    else:
        video = write_packets(tmp_path / f"a.{container}", tmp_path / f"0.{codec}", packets)
    assert_both_recordings(video, recordings[codec])


def test_a_new_av1_sequence_header(tmp_path, recordings):
    first, second = (packets_of(part)[0] for part in recordings["av1"])
    bare = packets_of(without(HEADERS["av1"], recordings["av1"][1], tmp_path / "bare.mp4"))[0]
    video = write_packets(tmp_path / "a.mkv", recordings["av1"][0], first + second[:1] + bare[1:])
    assert not inspect_video(video).keyframes
    assert_same_frames(video, np.concatenate([ffmpeg_frames(p)[0] for p in recordings["av1"]]), [1, 26])


def test_headers_that_only_the_first_packet_has(tmp_path, recordings):
    """They overrule the container's, and skipping goes on."""
    wrong, right = recordings["h264"]
    run_ffmpeg("-i", right, "-c", "copy", tmp_path / "a.h264")
    with_headers = write_packets(tmp_path / "b.mkv", tmp_path / "a.h264", packets_of(tmp_path / "a.h264")[0])
    video = write_packets(
        tmp_path / "a.mp4", wrong, packets_of(with_headers)[0][:1] + packets_of(right)[0][1:]
    )
    (frame,) = decode_sparsely(video, inspect_video(video), [12], threads=1)
    assert np.abs(frame.to_ndarray(format="bgr24").astype(int) - ffmpeg_frames(right)[0][12]).max() <= 3


def test_the_x264_version_is_state(tmp_path):
    """FFmpeg decodes 4:4:4 differently for versions before 151."""
    clip = make_clip(tmp_path / "a.mp4", 15, **RECORDINGS["h264"][1])
    packets = packets_of(clip)[0]
    place = packets[0][0].index(b"x264 - core ") + 12
    old = packets[0][0][:place] + b"150" + packets[0][0][place + 3 :]
    assert inspect_video(write_packets(tmp_path / "same.mp4", clip, packets * 2)).keyframes
    assert not inspect_video(
        write_packets(tmp_path / "old.mp4", clip, [*packets, (old, True), *packets[1:]])
    ).keyframes


def test_jpeg_tables_that_later_pictures_leave_out(tmp_path):
    options = {"vcodec": "mjpeg", "pix_fmt": "yuvj420p", "huffman": "default"}
    parts = [make_clip(tmp_path / f"{q}.mov", 15, **options, **{"q:v": q}, qmin=q) for q in (3, 9)]
    first, second = (packets_of(part)[0] for part in parts)
    for number, (data, _) in enumerate(second[1:], start=1):
        start = data.index(b"\xff\xdb")
        second[number] = (
            data[:start] + data[start + 2 + int.from_bytes(data[start + 2 : start + 4]) :],
            True,
        )
    assert inspect_video(parts[0]).keyframes
    assert_both_recordings(write_packets(tmp_path / "a.mov", parts[0], first + second), parts)


@pytest.mark.parametrize(
    ("options", "containers"),
    [
        (x264(f"{IBBP}:keyint=5"), ["mov", "mkv", "ts"]),
        (x265("keyint=5"), ["mkv", "ts"]),
        (VP9, ["mkv"]),
        (AV1, ["mkv"]),
    ],
    ids=["h264", "hevc", "vp9", "av1"],
)
def test_content_is_the_same_in_a_remuxed_copy(tmp_path, options, containers):
    original, other = (
        inspect_video(make_clip(tmp_path / f"{seed}.mp4", 12, seed, **options)) for seed in (0, 1)
    )
    assert original.content != other.content
    for container in containers:
        copy = tmp_path / f"copy.{container}"
        sound = ["-f", "lavfi", "-i", "sine=d=0.4", "-c:a", "aac"]
        run_ffmpeg("-i", tmp_path / "0.mp4", *sound, "-c:v", "copy", "-metadata", "title=copy", copy)
        found = inspect_video(copy)
        assert found.content == original.content and found.fingerprint != original.fingerprint
        assert found.keyframes  # repeated headers are no reason to decode plainly
