"""Following one object through one video: the job that the track stage runs for each."""

from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from objectplay.core.locations import Location
from objectplay.pipeline.sampling import clock, geometry
from objectplay.pipeline.track import Box
from objectplay.pipeline.tracking.candidates import runners_up
from objectplay.pipeline.tracking.find import search
from objectplay.pipeline.tracking.masks import box_of, outline_of
from objectplay.pipeline.tracking.pictures import pictures_of
from objectplay.pipeline.video import VideoInfo

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

RATE = 3  # frames a second; its steps include those of 1 fps


@dataclass
class Followed:
    """What the model saw."""

    frames: list[int]
    boxes: list[Box | None]  # None: not seen
    outlines: dict[str, str] = field(default_factory=dict)  # as a Track has them
    # Other things that may be the object, the likeliest first: a frame, and a box in its pixels.
    candidates: list[tuple[int, Box]] = field(default_factory=list)
    # Where the object was searched for: its features, and then each candidate's.
    features: list[list[float]] = field(default_factory=list)


def frames_to_track(video: VideoInfo, given: dict[int, Box]) -> list[int]:
    """Each step's frame, and the last one, so that other rates have a box on both sides."""
    ticks = video.ticks()
    return sorted(
        {*clock.sample_by_time(ticks, Fraction(video.time_base), RATE)[1].tolist(), len(ticks) - 1, *given}
    )


def follow(
    model: "Model", path: Location, video: VideoInfo, given: dict[int, Box], scratch: Path
) -> Followed:
    """Each frame is reached from the nearest given box. Without any, the object is searched for."""
    frames, in_sequence = frames_to_track(video, given), not video.photographs
    sizes = np.tile(video.sizes(frames), 2)
    boxes: list[np.ndarray | None] = [None] * len(frames)
    outlines = {}
    with pictures_of(path, video, frames, scratch) as pictures:
        places = np.searchsorted(frames, sorted(given)).tolist()
        prompts = {
            p: geometry.clip(np.array([given[frames[p]]]), *sizes[p, :2])[0] / sizes[p] for p in places
        }
        found = [] if given else search(model, pictures, len(frames), in_sequence)
        prompts |= {one.place: one.box for one in found[:1]}
        bounds = [0, *((a + b) // 2 + 1 for a, b in pairwise(prompts)), len(frames)]
        for (place, box), (start, end) in zip(prompts.items(), pairwise(bounds), strict=False):
            later, earlier = range(place + 1, end), range(place - 1, start - 1, -1)
            if later or earlier or not given:
                masks = model.follow(
                    pictures(place), box, map(pictures, later), map(pictures, earlier), zoom=in_sequence
                )
                for other, mask in zip([place, *later, *earlier], masks, strict=True):
                    if mask is not None:
                        boxes[other] = box_of(mask)
                        outlines[str(frames[other])] = outline_of(mask, sizes[other, :2])
    others = runners_up(found, boxes)
    if others and not in_sequence:
        # A whole photograph shows its object, and a wrong crop does not. So the user must choose.
        boxes, outlines, others = [None] * len(frames), {}, [found[0], *others]
    return Followed(
        frames,
        boxes=[
            None if box is None else _in_pixels(box, size) for box, size in zip(boxes, sizes, strict=True)
        ],
        outlines=outlines,
        candidates=[(frames[one.place], _in_pixels(one.box, sizes[one.place])) for one in others],
        features=[one.features.astype(float).round(3).tolist() for one in found[:1] + others],
    )


def _in_pixels(box: np.ndarray, size: np.ndarray) -> Box:
    return (box * size).round(1).tolist()
