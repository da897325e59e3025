"""A track: one object in one video. Samples, pairs, gaps and splits are about tracks."""

from dataclasses import dataclass, field, replace
from typing import Any

Box = list[float]  # left, top, width and height, in the upright video's pixels
# The row of a fix whose frame or video is left out. Its box gives no sample, but is kept for the tracker.
LEFT_OUT = ("hidden", "dropped")
# Where a box is from. One between two others has whichever of their sources is last here, from `whole` on.
BOX_SOURCES = ("interpolated", "annotated", "repaired", "whole", "tracked", *LEFT_OUT)


@dataclass
class Clock:
    """A source's own sampling grid: the frame of each step, at `rate` steps a second."""

    rate: int
    frames: list[int]
    top_rate: int  # the track is left out of higher rates


@dataclass
class Track:
    """An object's labels, and its boxes on some of the video's frames."""

    video: str  # relative to the video folder
    class_name: str  # empty where the videos have no classes
    object: str  # unique across classes
    motion: str
    split: str  # empty where the source gives none
    frames: list[int]  # those that the source describes, ascending
    boxes: list[Box | None]  # one for each of those frames; None: out of view
    sources: list[str]  # likewise, each one of BOX_SOURCES
    group: str = ""  # tracks that share one may show the same thing, so they stay in one split
    clock: Clock | None = None  # None: sampled by the video's timestamps
    outlines: dict[str, str] = field(default_factory=dict)  # by frame number, where known; see outline.py

    @property
    def nothing_found(self) -> bool:
        return "tracked" in self.sources and not any(self.boxes)

    def rows(self) -> dict[int, tuple[Box | None, str]]:
        """Each frame's box and its source."""
        return dict(zip(self.frames, zip(self.boxes, self.sources, strict=True), strict=True))

    def with_rows(self, rows: dict[int, tuple[Box | None, str]]) -> "Track":
        frames = sorted(rows)
        return replace(
            self, frames=frames, boxes=[rows[f][0] for f in frames], sources=[rows[f][1] for f in frames]
        )

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Track":
        clock: Any = stored["clock"] and Clock(**stored["clock"])
        return Track(**stored | {"clock": clock})
