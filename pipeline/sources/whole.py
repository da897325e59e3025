"""`whole`: the frame's central square, for videos that need no box."""

from dataclasses import replace

from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.video import VideoInfo


def central_square(annotation: Annotation, info: VideoInfo) -> Annotation:
    side = min(info.width * info.pixel_aspect, info.height)
    width, height = round(side / info.pixel_aspect), round(side)
    box = [float(value) for value in ((info.width - width) // 2, (info.height - height) // 2, width, height)]
    ends = sorted({0, len(info.ticks()) - 1})
    return replace(annotation, rows=[Row(annotation.where, box, frame, source="whole") for frame in ends])
