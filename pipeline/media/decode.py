"""Decoding the wanted frames of a video, and as few others as can be."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeVar

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.core.parallel import stop_if_cancelled
from objectplay.pipeline.media.colour import refuse_if_unconvertible
from objectplay.pipeline.media.container import BadVideo, decode_all, open_video, packets
from objectplay.pipeline.media.display import deinterlace, stated_parity
from objectplay.pipeline.media.frame_folder import fetched_video, read_frames, video_fingerprint
from objectplay.pipeline.video import VideoInfo

Result = TypeVar("Result")


class CannotSkip(Exception):
    """The stream did not behave as its packets promised. Decode it plainly instead."""


def use_frames(
    source: Location,
    info: VideoInfo,
    wanted: Sequence[int],
    use: Callable[[Iterator[av.VideoFrame]], Result],
    threads: int = 1,
) -> Result:
    """Give `use` the wanted frames, which ascend. If skipping others fails midway, it is called again."""

    def checked(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        yield from frames
        if video_fingerprint(path) != info.fingerprint:
            raise UserError(f"{path}: has changed since it was scanned. Run the command again.")

    with fetched_video(source) as path:
        if path.is_dir():
            return use(checked(read_frames(path, info, wanted)))
        try:
            return use(checked(decode_sparsely(path, info, wanted, threads)))
        except CannotSkip:
            return use(checked(decode_plainly(path, info, wanted)))


def decode_plainly(path: Path, info: VideoInfo, wanted: Sequence[int]) -> Iterator[av.VideoFrame]:
    """The wanted frames, found by counting all frames, and deinterlaced where they need it."""
    numbers, count = set(wanted), 0
    with open_video(path, info.stream) as stream:  # on one thread, as only then is damage always flagged
        stated, frames = stated_parity(stream), decode_all(stream)
        before, frame = None, next(frames, None)
        for after in chain(frames, [None]):
            if frame is None:
                break
            if frame.interlaced_frame:
                stated = None  # this codec marks each frame, and is believed over the container
            if count in numbers:
                refuse_if_unconvertible(frame)
                parity = "auto" if frame.interlaced_frame else stated
                yield deinterlace(before, frame, after, parity) if parity else frame
            before, frame, count = frame, after, count + 1
        if count != len(info.ticks()):
            raise BadVideo(f"is damaged: {count} of its {len(info.ticks())} frames decode")


def decode_sparsely(
    path: Path, info: VideoInfo, wanted: Sequence[int], threads: int
) -> Iterator[av.VideoFrame]:
    """The same frames, found by their timestamps. Raises CannotSkip at any surprise."""
    if not info.keyframes:
        raise CannotSkip
    ticks = (info.ticks()[list(wanted)] + info.first_tick).tolist()
    awaited, previous = deque(ticks), None
    with open_video(path, info.stream, threads=threads, inspect=False) as stream:
        try:
            for frame in _decode_needed(stream.codec_context, packets(stream), ticks, info.keyframes):
                if frame.pts is None or frame.is_corrupt or (previous is not None and frame.pts <= previous):
                    raise CannotSkip
                if frame.interlaced_frame:  # deinterlacing takes its neighbours
                    raise CannotSkip
                previous = frame.pts
                if awaited and frame.pts == awaited[0]:
                    awaited.popleft()
                    refuse_if_unconvertible(frame)
                    yield frame
        except av.FFmpegError:
            raise CannotSkip from None
    if awaited:
        raise CannotSkip


def _decode_needed(
    decoder: VideoCodecContext, source: Iterator[av.Packet], ticks: list[int], keyframes: list[int]
) -> Iterator[av.VideoFrame]:
    """Decode what the frames at `ticks` depend on.

    Two things are left out: frames that are not wanted and that no other refers to, and the rest of
    a GOP once its last wanted frame has gone in. The first packet never is: it holds all the state that
    the others leave in the decoder, or `inspect_video` would have listed no keyframes.
    """
    may_skip = _skips_safely(decoder)
    unsent, queue = set(ticks), deque(ticks)
    reached = entry = None  # the last keyframe sent, and the one at which the present stretch began

    def decode(packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        for frame in decoder.decode(packet):
            if frame.pts is not None and entry is not None and frame.pts < entry:
                continue  # leads an open GOP, and refers to what was skipped
            if frame.pts == entry and not (frame.key_frame and frame.pict_type == PictureType.I):
                raise CannotSkip  # only a point from which the picture slowly recovers
            yield frame

    for number, packet in enumerate(source):
        stop_if_cancelled()
        # The last keyframe that is shown before it: the lead of an open GOP needs the GOP before.
        start = keyframes[bisect_right(keyframes, queue[0]) - 1]
        if packet.pts == start and reached is None:
            entry = start
        elif number and packet.pts != start and (reached is None or reached < start):
            if reached is not None:
                yield from decode(None)  # the decoder holds frames back, and a flush would lose them
                decoder.flush_buffers()
                reached = None
            continue
        if packet.is_keyframe:
            reached = packet.pts
        decoder.skip_frame = "NONREF" if may_skip and packet.pts not in unsent else "DEFAULT"
        yield from decode(packet)
        unsent.discard(packet.pts)
        while queue and queue[0] not in unsent:
            queue.popleft()
        if not queue:
            break
    yield from decode(None)


def _skips_safely(decoder: VideoCodecContext) -> bool:
    """Whether no frame can depend on one that the decoder calls non-reference."""
    if decoder.name == "hevc":
        # With temporal layers, a higher one may. Their number is in byte 21 of the hvcC record.
        record = decoder.extradata or b""
        return len(record) > 21 and record[0] == 1 and (record[21] >> 3) & 7 == 1
    return decoder.name == "h264"
