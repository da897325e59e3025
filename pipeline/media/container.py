"""Opening a video file, and decoding all of it in order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.codec.context import Flags
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from objectplay.core.errors import UserError
from objectplay.core.parallel import stop_if_cancelled

# A playlist that is named like a video must not reach the network, or other files.
_PLAYLISTS = {"concat", "dash", "hls", "imf"}


class BadVideo(Exception):
    """What is wrong with the open video. The file's name is added to it."""


@contextmanager
def open_video(
    path: Path, index: int | None = None, *, threads: int = 1, inspect: bool = True
) -> Iterator[VideoStream]:
    """The stream at `index`, or else the main one.

    Without `inspect`, FFmpeg decodes no frames of its own to learn about the stream.
    """
    try:
        with _open(path, inspect=inspect) as file:
            streams = _video_streams(file)
            if index is not None:
                streams = [stream for stream in streams if stream.index == index]
            if not streams:
                raise BadVideo("has no video stream that can be decoded")
            stream = _main_stream(path, streams)
            stream.codec_context.thread_count = threads
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.flags |= Flags.unaligned  # or a left edge that the codec crops stays
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"{path}: cannot be read as a video ({error.strerror}).") from None
    except BadVideo as error:
        raise UserError(f"{path}: {error}.") from None


def _open(path: Path, *, inspect: bool) -> InputContainer:
    options = {"protocol_whitelist": "file"} | ({} if inspect else {"skip_frame": "all"})
    return av.open(str(path.absolute()), options=options, metadata_errors="replace")


def _video_streams(file: InputContainer) -> list[VideoStream]:
    if file.format.name in _PLAYLISTS:
        raise BadVideo("is a playlist, not a video")
    return [s for s in file.streams.video if s.codec_context and not s.disposition & Disposition.attached_pic]


def _main_stream(path: Path, streams: list[VideoStream]) -> VideoStream:
    """Of the streams that move, the default one, and then the largest."""
    if len(streams) == 1:
        return streams[0]
    # FFmpeg's own choice would be a still picture, if that is marked as the default.
    counts = Counter[int]()
    with _open(path, inspect=True) as file:
        for packet in file.demux():
            stop_if_cancelled()
            counts[packet.stream.index] += bool(packet.size)
    most = max(counts[stream.index] for stream in streams)
    return max(
        streams,
        key=lambda stream: (
            counts[stream.index] >= max(2, most / 4),
            bool(stream.disposition & Disposition.default),
            stream.codec_context.width * stream.codec_context.height,
        ),
    )


def packets(stream: VideoStream) -> Iterator[av.Packet]:
    assert isinstance(stream.container, InputContainer)
    for packet in stream.container.demux(stream):
        if packet.size:  # an empty one would end the decoding
            yield packet


class Decoder:
    """Decodes a stream's packets from the first. Like a player, it lets a stream start in mid-GOP."""

    def __init__(self, stream: VideoStream) -> None:
        self._context = stream.codec_context
        self._started = False

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        if packet is not None and packet.is_keyframe:
            self._started = True
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            if self._started:
                raise
            return []  # it refers to frames that the file lacks
        self._started |= bool(frames)
        return frames


def decode_all(stream: VideoStream) -> Iterator[av.VideoFrame]:
    """Every frame, in display order."""

    def frames() -> Iterator[av.VideoFrame]:
        decoder = Decoder(stream)
        for packet in packets(stream):
            stop_if_cancelled()
            yield from decoder.decode(packet)
        yield from decoder.decode(None)

    for number, frame in enumerate(frames()):
        if frame.is_corrupt:
            raise BadVideo(f"is damaged at frame {number}")
        yield frame
