"""Telling a file that is cut short from one whose header merely states the wrong duration."""

import math
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from objectplay.pipeline.media.container import BadVideo

_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


def refuse_if_cut_short(path: Path, stream: VideoStream, read_seconds: float) -> None:
    """`read_seconds` is where the last packet of any stream ended."""
    file = stream.container
    assert isinstance(file, InputContainer)
    entries = stream.index_entries
    if len(entries) and entries[-1].pos + entries[-1].size > (file.size or math.inf):
        raise BadVideo("is cut short: its index reaches past the end of the file")
    if file.format.name not in _IS_WHOLE:
        return
    promised = (file.duration or 0) / av.time_base
    if file.format.name == "avi":  # its duration is guessed from the file's size; its frame count is not
        promised = float(stream.frames * (stream.time_base or 0))
    if promised and promised - read_seconds <= 0.1 + 3 / (stream.guessed_rate or 25):
        return
    # A recorder may state no duration, a placeholder or the time on the clock. Byte counts are exact.
    with path.open("rb") as raw:
        if not _IS_WHOLE[file.format.name](raw, path.stat().st_size):
            raise BadVideo(f"is cut short: it breaks off after {read_seconds:.1f} s")


def _matroska_is_whole(file: BinaryIO, end: int) -> bool:
    """Whether its elements follow each other up to the end of the segment, or else of the file."""

    def number() -> bytes:
        first = file.read(1)
        return first + file.read(8 - first[0].bit_length()) if first.strip(b"\0") else b""

    while file.tell() < end:
        kind, coded = number(), number()
        if not kind or not coded:
            return False
        unknown = (1 << 7 * len(coded)) - 1
        size = int.from_bytes(coded) & unknown
        if size == unknown or (kind == _SEGMENT and size == 0):
            continue
        if file.tell() + size > end:
            return False
        if kind == _SEGMENT:
            end = file.tell() + size
        elif kind != _CLUSTER:
            file.seek(size, os.SEEK_CUR)
    return True


def _avi_is_whole(file: BinaryIO, end: int) -> bool:
    """Whether its chunks follow each other up to the end of the file, and no list is longer."""
    place = 0
    while place < end:
        file.seek(place)
        header = file.read(8)
        kind, size = header[:4], int.from_bytes(header[4:], "little")
        is_list = kind in (b"RIFF", b"LIST")
        is_placeholder = is_list and (size == 2**30 or size >= 2**31 - 2**16)
        if len(header) < 8 or not kind.replace(b" ", b"").isalnum():
            return False
        if place + 8 + size > end and not is_placeholder:
            return False
        place += 12 if is_list else 8 + size + size % 2
    return True


def _flv_is_whole(file: BinaryIO, end: int) -> bool:
    """Whether it has the size that its metadata states, and ends with a whole tag and that tag's size."""
    _, stated, rest = file.read(4096).partition(b"\0\x08filesize\0")
    if stated and len(rest) >= 8 and struct.unpack_from(">d", rest)[0] > end:
        return False
    file.seek(end - 4)
    size = int.from_bytes(file.read(4))
    file.seek(max(0, end - 4 - size + 1))
    return int.from_bytes(file.read(3)) + 11 == size


_IS_WHOLE: dict[str, Callable[[BinaryIO, int], bool]] = {
    "matroska,webm": _matroska_is_whole,
    "avi": _avi_is_whole,
    "flv": _flv_is_whole,
}
