"""The manifest: all that later stages know of the videos and their boxes, whatever the source."""

import json
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.files import read_json, write_text


@dataclass
class Probe:
    """What a video file holds. Times are in ticks of `time_base` seconds."""

    size_bytes: int
    fingerprint: str  # of the file
    content: str  # of the coded pictures alone, so the same in a re-tagged or remuxed copy
    stream: int  # the index of the video stream that is used
    width: int  # upright, like height and pixel_aspect
    height: int
    pixel_aspect: float
    margins: list[int]  # hidden at the left, right, top and bottom of a stored frame
    turn: list[bool]  # what then sets it upright: transpose, then mirror x, then mirror y
    colours_mapped: bool  # from HDR or a wide gamut
    nominal_fps: str
    time_base: str
    first_tick: int
    intervals: list[list[int]]  # runs of [ticks from one frame to the next, count]
    keyframes: list[int]  # their ticks; empty where no packet may be skipped

    def ticks(self) -> np.ndarray:
        """Each frame's ticks since the first frame, in display order."""
        lengths, counts = np.array(self.intervals, np.int64).reshape(-1, 2).T
        return np.concatenate([[0], np.repeat(lengths, counts).cumsum()])

    def seconds(self) -> np.ndarray:
        time_base = Fraction(self.time_base)
        return self.ticks() * time_base.numerator / time_base.denominator


@dataclass
class Clock:
    """A source's own sampling grid: the frame at each beat, at `rate` beats a second."""

    rate: int
    frames: list[int]
    top_rate: int  # the video is left out of higher rates


@dataclass
class Video:
    name: str  # relative to the video folder
    class_name: str
    object: str
    motion: str
    split: str  # empty where the source gives none
    probe: Probe
    clock: Clock | None  # None: sampled by its timestamps
    frames: list[int]  # those with a row in a box file, ascending
    boxes: list[list[float] | None]  # left, top, width, height; None: out of view
    repaired: list[int]  # the frames whose box was replaced


@dataclass
class Manifest:
    videos: list[Video] = field(default_factory=list)
    source: str = "box table"
    credit: str = ""
    exclude: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    excluded_objects: dict[str, str] = field(default_factory=dict)  # of those videos, with their classes
    dropped: dict[str, int] = field(default_factory=dict)  # boxes, by reason

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(self, default=vars, separators=(",", ":")))

    @staticmethod
    def load(path: Path) -> "Manifest":
        stored = read_json(path)
        if "excluded_objects" not in stored:
            raise UserError(f"{path} is from an earlier objectplay. Run `dvc repro` where the videos are.")
        for video in stored["videos"]:
            video.update(probe=Probe(**video["probe"]), clock=video["clock"] and Clock(**video["clock"]))
        return Manifest(**stored | {"videos": [Video(**video) for video in stored["videos"]]})
