"""An annotation: a track as box files give it, before its rows are matched to the video's frames."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from objectplay.pipeline.sampling.clock import nearest_frames
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo


class Row(NamedTuple):
    """One box, at a frame or at a time."""

    where: str  # the file and row, for messages
    box: Box | None  # None: the object is out of view
    frame: int | None = None
    seconds: float | None = None  # in place of the frame
    repaired: bool = False


@dataclass
class Annotation:
    """The labels and rows of one object in one video."""

    video: str  # its path within the video folder
    class_name: str
    object: str
    split: str
    motion: str = ""
    rows: list[Row] = field(default_factory=list)

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        """Put each row on its frame. Faulty rows go to `problems`, and those left out count in `dropped`."""
        seconds = info.seconds()
        last = len(seconds) - 1
        interval = seconds[-1] / last if last else 1.0
        placed: dict[int, Row] = {}
        for row in self.rows:
            if row.seconds is None:
                frame = row.frame or 0
                late = (frame - last) * interval
            else:
                frame = int(nearest_frames(seconds, np.array(row.seconds - 1e-9)))
                late = row.seconds - seconds[-1] if row.seconds > seconds[-1] + interval + 1e-6 else 0
            if late > 1 + interval:
                problems.append(
                    f"{row.where}: the box lies {late:.1f} s after the end of {self.video}, which has "
                    f"{last + 1} frames in {seconds[-1] + interval:.1f} s. Is it the right video?"
                )
            elif late > 0:
                dropped["after_end"] += row.box is not None
            elif row.box and not _overlaps(row.box, info):
                problems.append(
                    f"{row.where}: the box lies outside {self.video}, which is {info.width} × "
                    f"{info.height} when upright. Give it in those pixels."
                )
            elif placed.setdefault(frame, row).box != row.box:
                problems.append(
                    f"{row.where}: frame {frame} of {self.video} has another box in {placed[frame].where}. "
                    "Keep one."
                )
        frames = sorted(placed)
        return Track(
            self.video,
            self.class_name,
            self.object,
            self.motion,
            self.split,
            frames=frames,
            boxes=[placed[frame].box for frame in frames],
            repaired=[frame for frame in frames if placed[frame].repaired],
        )


def _overlaps(box: Box, info: VideoInfo) -> bool:
    left, top, width, height = box
    return -width < left < info.width and -height < top < info.height
