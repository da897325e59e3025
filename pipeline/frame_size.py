"""Noticing boxes that were drawn on a frame of another size or orientation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.manifest import Video

FAR_OUT = 0.2  # of a box's area, beyond the right or bottom edge
MIN_BOXES = 3  # fewer may well be of an object at the edge


def misfits(videos: Sequence[Video]) -> Iterator[str]:
    """A message for each video, or set of videos of one size, in which most boxes stick far out."""
    by_size = defaultdict(list)
    for video in videos:
        by_size[video.probe.width, video.probe.height].append(video)
    for (width, height), alike in by_size.items():
        far = {video.name: _far_out(video) for video in alike}
        together = np.concatenate(list(far.values()))
        if len(alike) > 1 and _mostly(together):
            far = {f"{alike[0].name} and {len(alike) - 1:,} more videos": together}
        for name, marks in far.items():
            if _mostly(marks):
                yield (
                    f"{name}: {marks.sum():,} of {len(marks):,} boxes stick far out of the frame, which is "
                    f"{width} × {height} when upright. They seem to be drawn on a frame of another size or "
                    "orientation. Give them in the video's pixels. If they are right, clip them."
                )


def _far_out(video: Video) -> np.ndarray:
    """Another frame has the same origin, so only the far edges tell."""
    boxes = np.array([box for box in video.boxes if box]).reshape(-1, 4)
    room = (video.probe.width, video.probe.height) - boxes[:, :2]
    return (room / boxes[:, 2:]).clip(max=1).prod(axis=1) < 1 - FAR_OUT


def _mostly(marks: np.ndarray) -> bool:
    return bool(len(marks) >= MIN_BOXES and 2 * marks.sum() > len(marks))
