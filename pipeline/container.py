"""Opening a video file, and decoding all of it in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from common.errors import UserError
from common.parallel import stop_if_cancelled

# A playlist that is named like a video must not reach the network, or other files.
_PLAYLISTS = {"concat", "dash", "hls", "imf"}


class BadVideo(Exception):
    """What is wrong with the open video. The file's name is added to it."""


@contextmanager
def open_video(path: Path, *, threads: int = 1, inspect: bool = True) -> Iterator[VideoStream]:
    """Without `inspect`, FFmpeg decodes no frames of its own to learn about the stream."""
    options = {"protocol_whitelist": "file"} | ({} if inspect else {"skip_frame": "all"})
    try:
        with av.open(str(path.absolute()), options=options, metadata_errors="replace") as file:
            stream = _main_stream(file)
            stream.codec_context.thread_count = threads
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"{path}: cannot be read as a video ({error.strerror}).") from None
    except BadVideo as error:
        raise UserError(f"{path}: {error}.") from None


def _main_stream(file: InputContainer) -> VideoStream:
    if file.format.name in _PLAYLISTS:
        raise BadVideo("is a playlist, not a video")
    cover = av.stream.Disposition.attached_pic
    streams = [s for s in file.streams.video if s.codec_context and not s.disposition & cover]
    if not streams:
        raise BadVideo("has no video stream that can be decoded")
    return max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)


def packets(stream: VideoStream) -> Iterator[av.Packet]:
    assert isinstance(stream.container, InputContainer)
    for packet in stream.container.demux(stream):
        if packet.size:  # an empty one would end the decoding
            yield packet


def decode_all(stream: VideoStream) -> Iterator[av.VideoFrame]:
    """Every frame, in display order."""

    def frames() -> Iterator[av.VideoFrame]:
        for packet in packets(stream):
            stop_if_cancelled()
            yield from stream.codec_context.decode(packet)
        yield from stream.codec_context.decode(None)

    for number, frame in enumerate(frames()):
        if frame.is_corrupt:
            raise BadVideo(f"is damaged at frame {number}")
        yield frame
