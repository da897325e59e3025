"""Signs that a track is wrong, by which the review page orders the videos."""

from typing import NamedTuple

import numpy as np

from objectplay.pipeline.sampling.geometry import overlap
from objectplay.pipeline.track import Track
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.video import VideoInfo

JUMP_OVERLAP, JUMP_AREA = 0.05, 2.5  # from one tracked frame to the next
TINY, HUGE = 0.002, 0.9  # of the frame's area


class Doubt(NamedTuple):
    weight: float
    reason: str
    frames: list[int]  # worth looking at


def doubts(track: Track, video: VideoInfo, followed: Followed) -> list[Doubt]:
    """Only the model's part of a completed track is doubted."""
    frames, of_model = np.array(track.frames), np.array(track.sources) == "tracked"
    is_whole = np.array(track.sources) == "whole"  # a photograph in which the object was not seen
    boxes = np.array([box or [np.nan] * 4 for box in track.boxes], np.float64)
    areas = boxes[:, 2] * boxes[:, 3] / video.sizes(track.frames).prod(axis=1)
    found = [Doubt(50, "Another thing may be the object", [])] if followed.candidates else []
    if np.isnan(areas).all():
        return [Doubt(100, "Nothing was found", []), *found] if of_model.any() else []
    moved = overlap(boxes[1:], boxes[:-1]) < JUMP_OVERLAP
    grown = np.abs(np.diff(np.log(areas))) > np.log(JUMP_AREA)
    signs = {
        "The object is not seen": np.isnan(areas) & of_model | is_whole,
        "The box jumps": np.r_[False, moved | grown] & of_model & (not video.photographs),
        "The box is tiny": (areas < TINY) & of_model,
        "The box fills the frame": (areas > HUGE) & of_model,
    }
    for reason, marks in signs.items():
        if marked := frames[marks].tolist():
            text = f"{reason} in {len(marked)} of {len(frames)} frames"
            found.append(Doubt(0.2 + np.sqrt(len(marked) / len(frames)), text, marked))
    return sorted(found, reverse=True)
