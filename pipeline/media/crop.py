"""Cutting an upright rectangle out of a decoded frame, and resizing it."""

from collections.abc import Sequence

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from objectplay.pipeline.media import colour
from objectplay.pipeline.video import MAX_SIDE, VideoInfo


class Cropper:
    """Crops the frames of one video. It keeps a converter, so each thread needs its own."""

    def __init__(self, info: VideoInfo, enough: int = MAX_SIDE) -> None:
        """Mapping colours is slow, so HDR is first halved for as long as each side stays `enough`."""
        self._info, self._enough = info, enough
        width, height = (info.height, info.width) if info.orientation.transpose else (info.width, info.height)
        self._stored_size = (width + sum(info.margins[:2]), height + sum(info.margins[2:]))
        self._converter = VideoReformatter()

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

    def shown(self, frame: av.VideoFrame, least: int) -> np.ndarray:
        """The whole frame with square pixels, perhaps reduced to no less than `least` a side."""
        pixels = _halved(self.whole(frame), least)
        return cv2.resize(pixels, None, fx=self._info.pixel_aspect, fy=1)

    def _convert(self, frame: av.VideoFrame, left: int, top: int, width: int, height: int) -> np.ndarray:
        left, top = left + self._info.margins[0], top + self._info.margins[2]
        size = self._stored_size  # a stream that changes its size is scaled back, as ffmpeg does
        mapped = colour.needs_mapping(frame)
        if (
            (frame.format.name in ("yuv420p", "yuvj420p") or (mapped and frame.format.name == "yuv420p10le"))
            and (frame.width, frame.height) == size
            and not (frame.width % 2 or frame.height % 2)
        ):
            # A part gives the same pixels as the whole: to 8 bits each 2 × 2 block is converted by itself,
            # and to 16 bits with its near neighbours.
            border = 8 * mapped
            x, y = (max(0, start // 2 * 2 - border) for start in (left, top))
            right, bottom = ((end + 1) // 2 * 2 + border for end in (left + width, top + height))
            size = (min(right, size[0]) - x, min(bottom, size[1]) - y)
            frame, left, top = _part(frame, x, y, *size), left - x, top - y
        target = "rgb48le" if mapped else "bgr24"
        pixels = self._converter.reformat(frame, *size, format=target, threads=1).to_ndarray()
        pixels = pixels[top : top + height, left : left + width]
        return colour.to_bt709(_halved(pixels, self._enough), frame) if mapped else pixels


def _part(frame: av.VideoFrame, x: int, y: int, width: int, height: int) -> av.VideoFrame:
    part = av.VideoFrame(width, height, frame.format.name)
    for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
        setattr(part, tag, getattr(frame, tag))
    sample = np.uint16 if frame.format.name == "yuv420p10le" else np.uint8
    for source, target, scale in zip(frame.planes, part.planes, (1, 2, 2), strict=True):
        rows, into = (
            np.frombuffer(memoryview(plane), sample).reshape(plane.height, -1) for plane in (source, target)
        )
        into[:, : target.width] = rows[y // scale :, x // scale :][: target.height, : target.width]
    return part


def _halved(image: np.ndarray, least: int) -> np.ndarray:
    while min(image.shape[:2]) >= 2 * least:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """A square of `size` pixels, antialiased."""
    image = _halved(image, size)  # averaging areas is several times as fast by exact halves
    method = cv2.INTER_AREA if max(image.shape[:2]) > size else cv2.INTER_CUBIC
    return cv2.resize(image, (size, size), interpolation=method)


def to_jpeg(image: np.ndarray, size: int, quality: int) -> bytes:
    return cv2.imencode(".jpg", resize(image, size), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
