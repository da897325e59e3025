"""Inspecting a video: its size, its orientation and the time of every frame, mostly without decoding."""

from array import array
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from objectplay.core.errors import UserError
from objectplay.core.files import fingerprint
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media import display
from objectplay.pipeline.media.bitstream import Bitstream
from objectplay.pipeline.media.colour import needs_mapping, refuse_if_unconvertible
from objectplay.pipeline.media.container import BadVideo, Decoder, decode_all, open_video
from objectplay.pipeline.media.display import stated_parity
from objectplay.pipeline.media.truncation import refuse_if_cut_short
from objectplay.pipeline.video import MAX_SIDE, VideoInfo

MAX_FRAMES = 5_000_000  # 23 hours at 60 fps
# Where one packet is one frame, and carries the time at which it is shown.
_MAPPED_FORMATS = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"}
_MAPPED_CODECS = {"h264", "hevc", "vp9", "av1", "prores", "mjpeg"}
_NO_TIME = -(2**63)


@dataclass
class _Packets:
    bitstream: Bitstream
    ticks: array = field(default_factory=lambda: array("q"))  # of those that are shown, in decode order
    keyframes: list[int] = field(default_factory=list)
    frame: av.VideoFrame | None = None  # the first that decodes
    end_seconds: float = 0  # of the last packet of any stream
    spliced: bool = False  # MPEG-TS segments were joined, or packets lost just before a keyframe


def inspect_video(path: Path) -> VideoInfo:
    """Read the whole file. One that is damaged, cut short or past a limit is refused by name."""
    with open_video(path) as stream:
        coded = stream.codec_context
        if max(coded.width, coded.height) > MAX_SIDE:
            raise BadVideo(f"is {coded.width} × {coded.height}, and the limit is {MAX_SIDE} px a side")
        index, interlaced = stream.index, bool(stated_parity(stream))
        found = _read_packets(stream)
        refuse_if_cut_short(path, stream, found.end_seconds)
        frame = found.frame
        if frame is None:
            raise BadVideo("has no frame that can be decoded")
        refuse_if_unconvertible(frame)
        fps = stream.guessed_rate or stream.average_rate or Fraction(25)
        time_base = stream.time_base or 1 / fps
        aspect = float(stream.sample_aspect_ratio or 1)
        ticks, keyframes = np.sort(found.ticks), found.keyframes
        margins, orientation = display.margins(stream), display.orientation(frame)
        mapped = not interlaced and _packets_are_frames(stream, found, frame)
    if not mapped:
        stamps, marked = _decode_stamps(path, index)
        ticks, time_base = _frame_times(stamps, time_base, fps)
        interlaced |= marked
        keyframes = []
    width, height = frame.width - sum(margins[:2]), frame.height - sum(margins[2:])
    if min(width, height) < 1:
        raise UserError(f"{path}: its margins, {margins}, hide all of its {frame.width} × {frame.height} px.")
    if orientation.transpose:
        width, height, aspect = height, width, 1 / aspect
    return VideoInfo(
        size_bytes=path.stat().st_size,
        fingerprint=fingerprint(path),
        content=found.bitstream.content(),
        stream=index,
        width=width,
        height=height,
        pixel_aspect=aspect,
        margins=margins,
        orientation=orientation,
        colours_mapped=needs_mapping(frame),
        interlaced=interlaced,
        nominal_fps=str(fps),
        time_base=str(time_base),
        first_tick=int(ticks[0]),
        intervals=_runs(np.diff(ticks)),
        keyframes=keyframes,
        markers=found.bitstream.markers(),
    )


def _read_packets(stream: VideoStream) -> _Packets:
    file = stream.container
    assert isinstance(file, InputContainer)
    found, index, decoder = _Packets(Bitstream(stream.codec_context)), stream.index, Decoder(stream)
    latest: dict[int, int] = {}  # by stream: where its last packet ends
    flagged = None  # how many frames preceded a corrupt packet that no keyframe has followed yet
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
        # MPEG-TS counts its packets, and a new segment starts the count again. FFmpeg then flags one of
        # the last two frames before the segment's keyframe.
        if flagged is not None and packet.is_keyframe:
            flagged, found.spliced = None, True
        if flagged is None and packet.is_corrupt:
            flagged = len(found.ticks)
        if flagged is not None and (file.format.name != "mpegts" or len(found.ticks) - flagged >= 2):
            break
        found.bitstream.read(packet)
        if packet.is_keyframe and tick is not None:
            stop_if_cancelled()
            found.keyframes.append(tick)
        if not packet.is_discard:  # an edit list hides such frames
            found.ticks.append(_NO_TIME if tick is None else tick)
        if len(found.ticks) > MAX_FRAMES:
            raise BadVideo(f"has more than {MAX_FRAMES:,} frames, the limit")
        if found.frame is None:
            found.frame = next(iter(decoder.decode(packet)), None)
    if flagged is not None:
        raise BadVideo(f"is damaged or cut short after {flagged} frames")
    if found.frame is None:
        found.frame = next(iter(decoder.decode(None)), None)
    ends = (float(end * (file.streams[number].time_base or 0)) for number, end in latest.items())
    found.end_seconds = max(ends, default=0)
    return found


def _packets_are_frames(stream: VideoStream, found: _Packets, first: av.VideoFrame) -> bool:
    ticks = np.asarray(found.ticks)
    in_decode_order = stream.codec_context.has_b_frames and (np.diff(ticks) > 0).all()
    return bool(
        stream.container.format.name in _MAPPED_FORMATS
        and stream.codec_context.codec.canonical_name in _MAPPED_CODECS
        and not first.interlaced_frame  # each field may have a packet of its own
        and found.bitstream.may_skip
        and not found.spliced  # only decoding it all shows that nothing is lost
        and not in_decode_order
        and first.pts == ticks.min()  # else some have no time, or precede the first keyframe
        and found.keyframes
        and found.keyframes[0] <= ticks.min()
        and (np.diff(found.keyframes) > 0).all()
        and (np.diff(np.sort(ticks)) > 0).all()
    )


def _decode_stamps(path: Path, index: int) -> tuple[np.ndarray, bool]:
    """Each frame's time stamp, and whether any frame is marked as interlaced, from decoding them all."""
    stamps, interlaced = array("q"), False
    with open_video(path, index) as stream:
        for frame in decode_all(stream):
            stamps.append(_NO_TIME if frame.pts is None else frame.pts)
            interlaced |= bool(frame.interlaced_frame)
    return np.asarray(stamps), interlaced


def _frame_times(ticks: np.ndarray, time_base: Fraction, fps: Fraction) -> tuple[np.ndarray, Fraction]:
    """Rising ticks and their time base, from the time stamps of the frames as they were decoded."""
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
