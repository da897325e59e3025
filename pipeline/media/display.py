"""What a player does to a stored frame before showing it: deinterlace, trim its margins, set it upright."""

import math
import re
import threading

import av
import av.filter
import av.logging
import numpy as np
from av.video.stream import VideoStream

from objectplay.pipeline.media.container import BadVideo
from objectplay.pipeline.video import Orientation

_logging = threading.Lock()
_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's AVFieldOrder


def margins(stream: VideoStream) -> list[int]:
    """The pixels that the container hides at the left, right, top and bottom, as in a phone's Live Photo."""
    # PyAV gives these only in FFmpeg's description of the file, which goes through the global log.
    with _logging, av.logging.Capture(local=False):
        av.logging.set_level(av.logging.INFO)
        try:
            description = stream.container.dumps_format()  # type: ignore[attr-defined]
        finally:
            av.logging.set_level(None)
    for part in description.split("Stream #0:")[1:]:
        if found := re.match(rf"(?is){stream.index}\D.*frame cropping: (\d+)/(\d+)/(\d+)/(\d+)", part):
            return [int(pixels) for pixels in found.groups()]
    return [0, 0, 0, 0]


def orientation(frame: av.VideoFrame) -> Orientation:
    """What the frame's display matrix does, to the nearest right angle."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return Orientation()
    # It sends the stored point (x, y) to (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
    if a * d == b * c:  # it would flatten the picture, and players ignore it
        return Orientation()
    degrees = -math.degrees(math.atan2(b / math.hypot(b, d), a / math.hypot(a, c)))
    if abs(math.remainder(degrees, 90)) >= 1:
        raise BadVideo(f"has a rotation tag of {degrees:.0f}°, not a right angle; encode it upright")
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def stated_parity(stream: VideoStream) -> str | None:
    """Which field comes first, if the container says that the stream is interlaced. Ask before decoding."""
    return _PARITIES.get(stream.codec_context.field_order)


def deinterlace(
    before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None, parity: str
) -> av.VideoFrame:
    """The frame at the time of its first field. Where nothing moves, its neighbours keep the detail."""

    def layout(of: av.VideoFrame) -> dict[str, str]:
        return {
            "video_size": f"{of.width}x{of.height}",
            "pix_fmt": of.format.name,
            "colorspace": str(of.colorspace),
            "range": str(of.color_range),
        }

    earlier, later = ([f] if f is not None and layout(f) == layout(frame) else [] for f in (before, after))
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add("buffer", time_base=str(frame.time_base or 1), **layout(frame)),
        graph.add("yadif", mode="send_frame", parity=parity),
        graph.add("buffersink"),
    ).configure()
    for source in (*earlier, frame, *later, None):
        graph.vpush(source)
    if earlier:
        graph.vpull()
    return graph.vpull()
