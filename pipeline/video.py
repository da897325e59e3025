"""What is known of a video, a file or a folder of pictures, whatever it shows."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

MAX_SIDE = 8192


class Orientation(NamedTuple):
    """What sets a stored frame upright, in this order."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False


@dataclass
class VideoInfo:
    """A video's size, orientation and frame times. Times are in ticks of `time_base` seconds."""

    size_bytes: int
    fingerprint: str  # of the file
    content: str  # of the coded pictures alone, so the same in a re-tagged or remuxed copy
    stream: int  # the index of the video stream that is used
    width: int  # upright, like height and pixel_aspect
    height: int
    pixel_aspect: float
    margins: list[int]  # hidden at the left, right, top and bottom of a stored frame
    orientation: Orientation
    colours_mapped: bool  # from HDR or a wide gamut
    interlaced: bool
    nominal_fps: str
    time_base: str
    first_tick: int
    intervals: list[list[int]]  # runs of [ticks from one frame to the next, count]
    keyframes: list[int]  # their ticks; empty where no packet may be skipped
    markers: list[str] = field(default_factory=list)  # digests of short stretches, which a lossless cut keeps
    # Only for a folder of photographs: the width and height of each. They are unrelated, and all are sampled.
    photographs: list[list[int]] = field(default_factory=list)

    @property
    def cache_key(self) -> dict[str, Any]:
        """All that its decoded frames depend on."""
        return {name: value for name, value in vars(self).items() if name not in ("markers", "photographs")}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "VideoInfo":
        orientation: Any = Orientation(*stored["orientation"])
        return VideoInfo(**stored | {"orientation": orientation})

    def sizes(self, frames: np.ndarray | list[int]) -> np.ndarray:
        """The width and height of each of these frames."""
        if self.photographs:
            return np.array([self.photographs[frame] for frame in frames]).reshape(-1, 2)
        return np.tile([self.width, self.height], (len(frames), 1))

    def ticks(self) -> np.ndarray:
        """Each frame's ticks since the first frame, in display order."""
        lengths, counts = np.array(self.intervals, np.int64).reshape(-1, 2).T
        return np.concatenate([[0], np.repeat(lengths, counts).cumsum()])

    def seconds(self) -> np.ndarray:
        """Each frame's seconds since the first frame."""
        time_base = Fraction(self.time_base)
        return self.ticks() * time_base.numerator / time_base.denominator
