"""Telling a packet's coded picture from the state that it leaves in the decoder, without decoding it."""

from collections.abc import Iterator

import av
import xxhash
from av.video.codeccontext import VideoCodecContext

# NAL unit types. Those not listed are delimiters, padding and extensions that change no pixel.
_SLICES = {"h264": range(1, 6), "hevc": range(32)}
_PARAMETER_SETS = {"h264": {7, 8, 13, 15}, "hevc": {32, 33, 34, 36, 37}}  # and HEVC's end of sequence
_SEI = {"h264": {6}, "hevc": {39, 40}}
# SEI messages on timing, buffering and checksums, and user data.
_STATELESS_SEI = {0, 1, 2, 3, 4, 5, 6, 129, 130, 132, 136}
_STATELESS_SIDE_DATA = {"mpegts_stream_id", "matroska_block_additional", "dynamic_hdr10_plus"}
MARKER_PACKETS = 4  # from a keyframe on, so that a shared first picture is not enough
BLANK_PIXELS_PER_BYTE = 1000  # a keyframe that is smaller than this shows nothing
_START_CODE = b"\0\0\1"


class Bitstream:
    """Reads one stream's packets in order.

    The first packet is always decoded, so another may be skipped if all its state repeats the first's.
    """

    def __init__(self, decoder: VideoCodecContext) -> None:
        self.may_skip = True
        self._codec = decoder.codec.canonical_name
        self._length_bytes = _length_bytes(self._codec, decoder.extradata or b"")
        self._digest = xxhash.xxh3_128()
        self._first: set[bytes] | None = None
        self._changed = False
        self._blank_bytes = decoder.width * decoder.height // BLANK_PIXELS_PER_BYTE
        self._stretches: list[list[bytes]] = []  # digests of the first pictures from each keyframe on
        self._picture: list[memoryview] = []

    def content(self) -> str:
        """A digest of the coded pictures, without the headers that containers and tagging tools rewrite."""
        return self._digest.hexdigest()

    def markers(self) -> list[str]:
        """A digest of the start of each GOP. A cut without re-encoding starts with one of them."""
        return [xxhash.xxh3_64_hexdigest(b"".join(stretch)) for stretch in self._stretches if stretch]

    def read(self, packet: av.Packet) -> None:
        if self._changed:  # only now, as no frame depends on what the last packet leaves
            self.may_skip = False
        state = {
            side_data.data_type.encode() + bytes(side_data)
            for side_data in packet.iter_sidedata()
            if side_data.data_type not in _STATELESS_SIDE_DATA
        }
        data = memoryview(packet)
        try:
            state.update(self._split(data))
        except IndexError:  # malformed, so nothing is known of it
            self._picture.append(data)
            self.may_skip = False
        picture, self._picture = b"".join(self._picture), []
        self._digest.update(picture)
        if packet.is_keyframe:
            self._stretches.append([xxhash.xxh3_64_digest(picture)] * (len(picture) > self._blank_bytes))
        elif self._stretches and 0 < len(self._stretches[-1]) < MARKER_PACKETS:
            self._stretches[-1].append(xxhash.xxh3_64_digest(picture))
        if self._first is None:
            self._first = state
        self._changed = not state <= self._first

    def _split(self, data: memoryview) -> Iterator[bytes]:
        """Collect the picture, and yield the state."""
        if self._codec in _SLICES:
            for unit in _nal_units(data, self._length_bytes):
                kind = unit[0] & 31 if self._codec == "h264" else unit[0] >> 1 & 63
                if kind in _SLICES[self._codec]:
                    self._picture.append(unit)
                elif kind in _PARAMETER_SETS[self._codec]:
                    yield bytes(unit)
                elif kind in _SEI[self._codec]:
                    yield from self._sei_state(unit[1 if self._codec == "h264" else 2 :])
        elif self._codec == "av1":
            for kind, payload in _obus(data):
                if kind == 1:  # a sequence header
                    yield bytes(payload)
                elif kind not in (2, 5, 15):  # a delimiter, metadata, padding
                    self._picture.append(payload)
        else:
            self._picture.append(data)
            if self._codec == "mjpeg":  # a picture that leaves out a table uses an earlier one's
                yield _jpeg_tables(data)

    def _sei_state(self, unit: memoryview) -> Iterator[bytes]:
        for kind, payload in _sei_messages(unit):
            if kind == 19 or (kind == 4 and payload.startswith(b"\xb5\x58\x90")):
                self.may_skip = False  # film grain, which lasts until it is cancelled or the decoder flushed
            # FFmpeg makes up for the bugs of the x264 version that a stream names.
            elif kind not in _STATELESS_SEI or (kind == 5 and payload.startswith(b"x264", 16)):
                yield b"%d %b" % (kind, payload)


def _length_bytes(codec: str, extradata: bytes) -> int:
    """The size of the length before each NAL unit, from the avcC or hvcC record. 0: start codes instead."""
    place = 4 if codec == "h264" else 21
    if len(extradata) <= place or extradata.startswith((_START_CODE, b"\0" + _START_CODE)):
        return 0
    return (extradata[place] & 3) + 1


def _nal_units(data: memoryview, length_bytes: int) -> Iterator[memoryview]:
    if not length_bytes:
        padding, *units = (part.rstrip(b"\0") for part in bytes(data).split(_START_CODE))
        if padding:
            raise IndexError
        yield from (memoryview(unit) for unit in units if unit)
        return
    while data:
        end = length_bytes + int.from_bytes(data[:length_bytes])
        if end > len(data):
            raise IndexError
        if end > length_bytes:
            yield data[length_bytes:end]
        data = data[end:]


def _sei_messages(unit: memoryview) -> Iterator[tuple[int, bytes]]:
    data, place = bytes(unit).replace(b"\0\0\3", b"\0\0").rstrip(b"\0"), 0

    def number() -> int:
        nonlocal place
        start = place
        while data[place] == 255:
            place += 1
        place += 1
        return sum(data[start:place])

    while place < len(data) - 1:  # the last byte is the stop bit
        kind, size = number(), number()
        yield kind, data[place : place + size]
        place += size


def _obus(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The type and payload of each of AV1's open bitstream units."""
    while data:
        start, end = 2 if data[0] & 4 else 1, len(data)
        if data[0] & 2:  # it states its size, seven bits to a byte
            size = 0
            for shift in range(0, 56, 7):
                size |= (data[start] & 127) << shift
                start += 1
                if data[start - 1] < 128:
                    break
            end = start + size
        yield data[0] >> 3 & 15, data[start:end]
        data = data[end:]


def _jpeg_tables(data: memoryview) -> bytes:
    """Which Huffman and quantisation tables a picture defines."""
    tables, place = bytearray(), 2
    while (marker := data[place + 1]) != 0xDA:  # the start of the scan
        if data[place] != 0xFF:
            raise IndexError
        if marker == 0xFF:  # padding
            place += 1
            continue
        entry, place = place + 4, place + 2 + int.from_bytes(data[place + 2 : place + 4])
        while marker in (0xC4, 0xDB) and entry < place:
            tables += bytes([marker, data[entry]])
            entry += 17 + sum(data[entry + 1 : entry + 17]) if marker == 0xC4 else 65 + 4 * (data[entry] & 16)
    return bytes(tables)
