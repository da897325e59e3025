"""Probing a video: its size, its orientation and the time of every frame, mostly without decoding."""

import math
from array import array
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from common.files import fingerprint
from common.parallel import stop_if_cancelled
from pipeline import display
from pipeline.container import BadVideo, decode_all, open_video
from pipeline.manifest import Probe

MAX_SIDE = 8192
MAX_FRAMES = 5_000_000  # 23 hours at 60 fps
# Where one packet is one frame, and carries the time at which it is shown.
_MAPPED_FORMATS = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"}
_MAPPED_CODECS = {"h264", "hevc", "vp9", "av1", "prores", "mjpeg"}
_NO_TIME = -(2**63)


@dataclass
class _Packets:
    ticks: array = field(default_factory=lambda: array("q"))  # of those that are shown, in decode order
    keyframes: list[int] = field(default_factory=list)
    frame: av.VideoFrame | None = None  # the first that decodes


def probe(path: Path) -> Probe:
    with open_video(path) as stream:
        coded = stream.codec_context
        if max(coded.width, coded.height) > MAX_SIDE:
            raise BadVideo(f"is {coded.width} × {coded.height}, and the limit is {MAX_SIDE} px a side")
        found = _read_packets(stream)
        frame = found.frame
        if frame is None:
            raise BadVideo("has no frame that can be decoded")
        fps = stream.guessed_rate or stream.average_rate or Fraction(25)
        time_base = stream.time_base or 1 / fps
        aspect = float(stream.sample_aspect_ratio or 1)
        ticks, keyframes = np.sort(found.ticks), found.keyframes
        margins, turn = display.margins(stream), display.turn(frame)
        mapped = _packets_are_frames(stream, found, frame)
    if not mapped:
        ticks, time_base = _decoded_times(path, time_base, fps)
        keyframes = []
    width, height = frame.width - sum(margins[:2]), frame.height - sum(margins[2:])
    if turn[0]:
        width, height, aspect = height, width, 1 / aspect
    return Probe(
        size_bytes=path.stat().st_size,
        fingerprint=fingerprint(path),
        width=width,
        height=height,
        pixel_aspect=aspect,
        margins=margins,
        turn=turn,
        nominal_fps=str(fps),
        time_base=str(time_base),
        first_tick=int(ticks[0]),
        intervals=_runs(np.diff(ticks)),
        keyframes=keyframes,
    )


def _read_packets(stream: VideoStream) -> _Packets:
    file = stream.container
    assert isinstance(file, InputContainer)
    found, index, decoder = _Packets(), stream.index, stream.codec_context
    latest: dict[int, int] = {}  # by stream: where its last packet ends
    for packet in file.demux():
        if not packet.size:
            continue
        tick = packet.pts
        end = ((packet.dts or 0) if tick is None else tick) + (packet.duration or 0)
        number = packet.stream.index
        if number not in latest or end > latest[number]:
            latest[number] = end
        if number != index:
            continue
        if packet.is_corrupt:
            raise BadVideo(f"is damaged or cut short after {len(found.ticks)} frames")
        if packet.is_keyframe and tick is not None:
            stop_if_cancelled()
            found.keyframes.append(tick)
        if not packet.is_discard:  # an edit list hides such frames
            found.ticks.append(_NO_TIME if tick is None else tick)
        if len(found.ticks) > MAX_FRAMES:
            raise BadVideo(f"has more than {MAX_FRAMES:,} frames, the limit")
        if found.frame is None:
            found.frame = next(iter(decoder.decode(packet)), None)
    if found.frame is None:
        found.frame = next(iter(decoder.decode(None)), None)
    _refuse_if_cut_short(file, stream, latest)
    return found


def _refuse_if_cut_short(file: InputContainer, stream: VideoStream, latest: dict[int, int]) -> None:
    """Compare what the header promises with what was read."""
    entries = stream.index_entries
    if len(entries) and entries[-1].pos + entries[-1].size > (file.size or math.inf):
        raise BadVideo("is cut short: its index reaches past the end of the file")
    promised = (file.duration or 0) / av.time_base
    if file.format.name == "avi":  # its duration is guessed from the file's size; its frame count is not
        promised = float(stream.frames * (stream.time_base or 0))
    elif file.format.name not in ("matroska,webm", "flv"):
        return
    read = max((float(end * (file.streams[i].time_base or 0)) for i, end in latest.items()), default=0)
    if promised - read > 0.1 + 3 / (stream.guessed_rate or 25):
        raise BadVideo(f"is cut short: it holds {read:.1f} of {promised:.1f} s")


def _packets_are_frames(stream: VideoStream, found: _Packets, first: av.VideoFrame) -> bool:
    ticks = np.asarray(found.ticks)
    in_decode_order = stream.codec_context.has_b_frames and (np.diff(ticks) > 0).all()
    return bool(
        stream.container.format.name in _MAPPED_FORMATS
        and stream.codec_context.codec.canonical_name in _MAPPED_CODECS
        and not first.interlaced_frame  # each field may have a packet of its own
        and not in_decode_order
        and first.pts == ticks.min()  # else some have no time, or precede the first keyframe
        and found.keyframes
        and found.keyframes[0] <= ticks.min()
        and (np.diff(found.keyframes) > 0).all()
        and (np.diff(np.sort(ticks)) > 0).all()
    )


def _decoded_times(path: Path, time_base: Fraction, fps: Fraction) -> tuple[np.ndarray, Fraction]:
    """The frames' ticks and their time base, from decoding them all."""
    with open_video(path) as stream:
        stamps = (_NO_TIME if frame.pts is None else frame.pts for frame in decode_all(stream))
        ticks = np.fromiter(stamps, np.int64)
    # Times that were stored in decode order come out shuffled among near neighbours.
    order = np.argsort(ticks, kind="stable")
    ticks, shuffled_by = ticks[order], np.abs(order - np.arange(len(order))).max()
    numbers = np.arange(len(ticks))
    if ticks[0] == _NO_TIME or shuffled_by > 16 or 2 * len(np.unique(ticks)) <= len(ticks):
        return numbers, 1 / fps  # missing, restarting or stuck: they are no clock
    # Frames that share a time are parted by a hundredth of a tick.
    return np.maximum.accumulate(100 * (ticks - ticks[0]) - numbers) + numbers, time_base / 100


def _runs(values: np.ndarray) -> list[list[int]]:
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    return np.column_stack([values[starts], np.diff(starts, append=len(values))]).tolist()
