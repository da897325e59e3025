"""A track: what the box files say of one video, and how that is laid onto the video's frames."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipeline.boxfile import Box
from pipeline.clock import nearest_frames
from pipeline.manifest import Probe, Video


class Row(NamedTuple):
    where: str
    box: Box | None  # None: the object is out of view
    frame: int | None = None
    seconds: float | None = None  # in place of the frame
    repaired: bool = False


@dataclass
class Track:
    name: str  # the video's path within the video folder
    class_name: str
    object: str
    split: str
    motion: str = ""
    rows: list[Row] = field(default_factory=list)

    def place(self, probe: Probe, problems: list[str], dropped: Counter[str]) -> Video:
        """The video with each row on its frame. Faulty rows go to `problems`."""
        seconds = probe.seconds()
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
                    f"{row.where}: the box lies {late:.1f} s after the end of {self.name}, which has "
                    f"{last + 1} frames in {seconds[-1] + interval:.1f} s. Is it the right video?"
                )
            elif late > 0:
                dropped["after_end"] += row.box is not None
            elif row.box and not _overlaps(row.box, probe):
                problems.append(
                    f"{row.where}: the box lies outside {self.name}, which is {probe.width} × "
                    f"{probe.height} when upright. Give it in those pixels."
                )
            elif placed.setdefault(frame, row).box != row.box:
                problems.append(
                    f"{row.where}: frame {frame} of {self.name} has another box in {placed[frame].where}. "
                    "Keep one."
                )
        frames = sorted(placed)
        return Video(
            self.name,
            self.class_name,
            self.object,
            self.motion,
            self.split,
            probe,
            clock=None,
            frames=frames,
            boxes=[placed[frame].box for frame in frames],
            repaired=[frame for frame in frames if placed[frame].repaired],
        )


def _overlaps(box: Box, probe: Probe) -> bool:
    left, top, width, height = box
    return -width < left < probe.width and -height < top < probe.height
