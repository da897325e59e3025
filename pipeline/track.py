"""A track: one object in one video. Samples, pairs, gaps and splits are about tracks."""

from dataclasses import dataclass
from typing import Any

Box = list[float]  # left, top, width and height, in the upright video's pixels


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
    class_name: str
    object: str  # unique across classes
    motion: str
    split: str  # empty where the source gives none
    frames: list[int]  # those that the source describes, ascending
    boxes: list[Box | None]  # one for each of those frames; None: out of view
    repaired: list[int]  # the frames whose box was replaced
    clock: Clock | None = None  # None: sampled by the video's timestamps

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Track":
        clock: Any = stored["clock"] and Clock(**stored["clock"])
        return Track(**stored | {"clock": clock})
