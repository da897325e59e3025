"""Cutting an upright rectangle out of a decoded frame, and resizing it."""

from collections.abc import Sequence
from dataclasses import replace

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from objectplay.pipeline.media import colour
from objectplay.pipeline.video import VideoInfo


class Cropper:
    """Crops the frames of one video. It keeps a converter, so each thread needs its own."""

    def __init__(self, info: VideoInfo) -> None:
        self._info = info
        width, height = (info.height, info.width) if info.orientation.transpose else (info.width, info.height)
        self._stored_size = (width + sum(info.margins[:2]), height + sum(info.margins[2:]))
        self._converter = VideoReformatter()

    @classmethod
    def for_thumbnails(cls, info: VideoInfo, side: int) -> "Cropper":
        """Its frames are at least `side` each way. HDR is scaled down first, as mapping colours is slow."""
        scale = side / min(info.width, info.height)
        if not info.colours_mapped or scale >= 1:
            return cls(info)
        width, height, *margins = (
            round(scale * length) for length in (info.width, info.height, *info.margins)
        )
        return cls(replace(info, width=width, height=height, margins=margins))

    def cut(self, frame: av.VideoFrame, rectangle: Sequence[int]) -> np.ndarray:
        """The BGR pixels of a rectangle of the upright frame."""
        left, top, width, height = rectangle
        transpose, mirror_x, mirror_y = self._info.orientation
        if mirror_x:
            left = self._info.width - left - width
        if mirror_y:
            top = self._info.height - top - height
        if transpose:
            pixels = cv2.transpose(self._convert(frame, top, left, height, width))
        else:
            pixels = self._convert(frame, left, top, width, height)
        return pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]

    def whole(self, frame: av.VideoFrame) -> np.ndarray:
        return self.cut(frame, (0, 0, self._info.width, self._info.height))

    def _convert(self, frame: av.VideoFrame, left: int, top: int, width: int, height: int) -> np.ndarray:
        left, top = left + self._info.margins[0], top + self._info.margins[2]
        size = self._stored_size  # a stream that changes its size is scaled back, as ffmpeg does
        if colour.needs_mapping(frame):
            rgb = self._converter.reformat(frame, *size, format="rgb48le", threads=1).to_ndarray()
            return colour.to_bt709(rgb[top : top + height, left : left + width], frame)
        if (
            frame.format.name in ("yuv420p", "yuvj420p")
            and (frame.width, frame.height) == size
            and not (frame.width % 2 or frame.height % 2)
        ):
            # Here each 2 × 2 block is converted by itself, so a part gives the same pixels as the whole.
            x, y = left // 2 * 2, top // 2 * 2
            size = ((left + width + 1) // 2 * 2 - x, (top + height + 1) // 2 * 2 - y)
            frame, left, top = _part(frame, x, y, *size), left - x, top - y
        pixels = self._converter.reformat(frame, *size, format="bgr24", threads=1).to_ndarray()
        return pixels[top : top + height, left : left + width]


def _part(frame: av.VideoFrame, x: int, y: int, width: int, height: int) -> av.VideoFrame:
    part = av.VideoFrame(width, height, frame.format.name)
    part.colorspace, part.color_range = frame.colorspace, frame.color_range
    for source, target, scale in zip(frame.planes, part.planes, (1, 2, 2), strict=True):
        rows, into = (
            np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1) for plane in (source, target)
        )
        into[:, : target.width] = rows[y // scale :, x // scale :][: target.height, : target.width]
    return part


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """A square of `size` pixels, antialiased."""
    while min(image.shape[:2]) >= 2 * size:  # averaging areas is several times as fast by exact halves
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if max(image.shape[:2]) > size else cv2.INTER_CUBIC
    return cv2.resize(image, (size, size), interpolation=method)


def to_jpeg(image: np.ndarray, size: int, quality: int) -> bytes:
    return cv2.imencode(".jpg", resize(image, size), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
