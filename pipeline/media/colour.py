"""Which frames can be converted to RGB, and bringing HDR and wide gamuts to BT.709."""

from functools import cache
from queue import Empty, SimpleQueue

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from objectplay.pipeline.media.container import BadVideo

_HDR = {ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67}
_WIDE = {ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432}
# Colour matrices, by their numbers in ITU-T H.273.
_BT2020_MATRIX = 9
_RARE_MATRICES = {
    3: "reserved",
    8: "YCgCo",
    10: "BT.2020 constant luminance",
    11: "SMPTE 2085",
    12: "chroma-derived",
    13: "chroma-derived constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
}
# A converter takes seconds to compute its table, and starts again whenever the size or a tag changes.
# So pixels pass through it in tiles of one size, and it is kept for the next video with the same tags.
_TILE = (64, 256)
_idle: dict[tuple[int, int], SimpleQueue[VideoReformatter]] = {}


def refuse_if_unconvertible(frame: av.VideoFrame) -> None:
    if not _converts(frame.format.name, frame.colorspace):
        matrix = _RARE_MATRICES.get(frame.colorspace, f"number {frame.colorspace}")
        cause = f"colour matrix ({matrix})"
        if not _converts(frame.format.name, _BT2020_MATRIX):
            cause = f"pixel format ({frame.format.name})"
        raise BadVideo(f"has a {cause} that FFmpeg cannot convert to RGB; export it as BT.709")


@cache
def _converts(pixel_format: str, matrix: int) -> bool:
    blank = av.VideoFrame(16, 16, pixel_format)
    blank.colorspace = matrix
    try:
        blank.reformat(format="bgr24", threads=1)
    except av.FFmpegError:
        return False
    return True


def needs_mapping(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _HDR or frame.color_primaries in _WIDE


def to_bt709(rgb: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """16-bit RGB pixels of `frame`, as 8-bit BGR in standard dynamic range."""
    transfer, primaries = frame.color_trc, frame.color_primaries
    target = ColorTrc.IEC61966_2_1 if transfer == ColorTrc.IEC61966_2_1 else ColorTrc.BT709
    if transfer not in _HDR:
        transfer = target
    if primaries not in _WIDE and primaries != ColorPrimaries.BT709:
        primaries = ColorPrimaries.BT2020 if frame.colorspace == _BT2020_MATRIX else ColorPrimaries.BT709
    idle = _idle.setdefault((transfer, primaries), SimpleQueue())
    try:
        converter = idle.get_nowait()
    except Empty:
        converter = VideoReformatter()

    height, width = rgb.shape[:2]
    tiles = np.zeros((-(-height * width // (_TILE[0] * _TILE[1])), *_TILE, 4), np.uint16)
    pixels = tiles.reshape(-1, 4)[: height * width].reshape(height, width, 4)
    cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA, dst=pixels)
    for tile in tiles:
        source = av.VideoFrame.from_ndarray(tile, format="rgba64le")
        source.color_trc, source.color_primaries = transfer, primaries
        tile[:] = converter.reformat(
            source, dst_color_trc=target, dst_color_primaries=ColorPrimaries.BT709, threads=1
        ).to_ndarray()
    idle.put(converter)
    return cv2.cvtColor(cv2.convertScaleAbs(pixels, alpha=1 / 257), cv2.COLOR_RGBA2BGR)
