"""Deinterlacing, with one frame out for each frame in, so that frame numbers hold."""

import av
import av.filter
from av.video.stream import VideoStream

_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's AVFieldOrder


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
