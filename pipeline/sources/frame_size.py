"""Noticing boxes that were drawn on a frame of another size or orientation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo

FAR_OUT = 0.2  # of a box's area, beyond the right or bottom edge
MIN_BOXES = 3  # fewer may well be of an object at the edge


def misfits(tracks: Sequence[Track], videos: Mapping[str, VideoInfo]) -> Iterator[str]:
    """A message for each video, or set of videos of one size, in which most boxes stick far out."""
    by_size = defaultdict(list)
    for track in (track for track in tracks if not videos[track.video].photographs):
        by_size[videos[track.video].width, videos[track.video].height].append(track)
    for (width, height), alike in by_size.items():
        boxes: dict[str, list[Box]] = defaultdict(list)
        for track in alike:
            boxes[track.video] += filter(None, track.boxes)
        far = {
            name: _far_out(np.reshape(of_video, (-1, 4)), width, height) for name, of_video in boxes.items()
        }
        together = np.concatenate(list(far.values()))
        if len(far) > 1 and _mostly(together):
            far = {f"{alike[0].video} and {len(far) - 1:,} more videos": together}
        for name, marks in far.items():
            if _mostly(marks):
                yield (
                    f"{name}: {marks.sum():,} of {len(marks):,} boxes stick far out of the frame, which is "
                    f"{width} × {height} when upright. They seem to be drawn on a frame of another size or "
                    "orientation. Give them in the video's pixels. If they are right, clip them."
                )


def _far_out(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Another frame has the same origin, so only the far edges tell."""
    to_edges = (width, height) - boxes[:, :2]
    return (to_edges / boxes[:, 2:]).clip(max=1).prod(axis=1) < 1 - FAR_OUT


def _mostly(marks: np.ndarray) -> bool:
    return bool(len(marks) >= MIN_BOXES and 2 * marks.sum() > len(marks))
