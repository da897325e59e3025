"""The split of the task `objects`: every object is trained on, and some of its footage is held out."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from objectplay.core.files import digest
from objectplay.pipeline.settings import Split
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

NONE = math.inf


def first_test_frames(
    tracks: Sequence[Track], frames: Sequence[np.ndarray], videos: Mapping[str, VideoInfo], settings: Split
) -> list[float]:
    """For each track, the frame from which on it is held out. `frames` are those that it has sampled.

    That is one whole video of an object: the source's test videos, or else a drawn one that leaves at least
    half of the object's samples. Where there is none, it is the last stretch of each video.
    """
    of_object = defaultdict(list)
    for place, track in enumerate(tracks):
        of_object[track.object].append(place)
    firsts = [NONE] * len(tracks)
    for places in of_object.values():
        held_out = [place for place in places if tracks[place].split == "test"]
        if len(held_out) in (0, len(places)):
            counts = {tracks[place].video: len(frames[place]) for place in places}
            video = _drawn_video(counts, videos, settings.seed)
            held_out = [place for place in places if tracks[place].video == video]
        for place in held_out or places:
            firsts[place] = 0 if held_out else _last_stretch(frames[place], settings.test_fraction)
    return firsts


def _drawn_video(counts: Mapping[str, int], videos: Mapping[str, VideoInfo], seed: int) -> str | None:
    """Not one that shares footage with another, as a copy or a cut does. One of a single frame comes last."""
    marks = {name: {videos[name].content, *videos[name].markers} for name in counts}
    uses, half = Counter(mark for own in marks.values() for mark in own), sum(counts.values()) / 2

    def is_own(name: str) -> bool:  # a title that many videos open with is a small part of each
        return 3 * sum(uses[mark] > 1 for mark in marks[name]) < len(marks[name])

    fitting = [name for name in counts if counts[name] <= half and is_own(name)]
    return min(fitting, key=lambda name: (counts[name] < 2, digest(seed, name)), default=None)


def _last_stretch(frames: np.ndarray, share: float) -> float:
    count = min(max(1, round(len(frames) * share)), len(frames) - 1)
    return frames[-count] if count else NONE
