"""What the user gave and what the model saw, as one track."""

from dataclasses import replace
from itertools import pairwise

from objectplay.pipeline.sampling.geometry import central_square
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.video import VideoInfo

HIDDEN = (None, "annotated")  # an empty row that is `tracked` leaves its frame to the model


def given_boxes(track: Track) -> dict[int, Box]:
    """The tracker's prompts. A box on a hidden frame is one too, as it still says which the object is."""
    return {frame: box for frame, box in zip(track.frames, track.boxes, strict=True) if box}


def hidden_frames(track: Track, frames: list[int]) -> set[int]:
    """Those of these ascending frames that the user's rows hide, or that lie between two such rows."""
    marked = {frame for frame, row in track.rows().items() if row == HIDDEN or row[1] == "hidden"}
    hidden, waiting = set(), iter(frames)
    frame = next(waiting, None)
    for before, after in pairwise(track.frames):
        while frame is not None and frame < after:
            if frame > before and before in marked and after in marked:
                hidden.add(frame)
            frame = next(waiting, None)
    return hidden | marked


def is_dropped(track: Track, video: VideoInfo) -> bool:
    """Whether the user has dropped it, or hidden it from its first frame to its last."""
    whole = track.frames[:1] + track.frames[-1:] == [0, len(video.ticks()) - 1]
    return "dropped" in track.sources or (whole and hidden_frames(track, []) == set(track.frames))


def complete(track: Track, followed: Followed, video: VideoInfo) -> Track:
    """The user's word stands over the model's. A photograph is used even if the model saw nothing in it."""
    rows = {frame: (box, "tracked") for frame, box in zip(followed.frames, followed.boxes, strict=True)}
    for frame, size in enumerate(video.photographs):
        if not rows[frame][0]:
            rows[frame] = central_square(size[0], size[1]), "whole"
    given = {frame: row for frame, row in track.rows().items() if row[0]}
    hidden = rows if "dropped" in track.sources else hidden_frames(track, followed.frames)
    return replace(track.with_rows(rows | given | dict.fromkeys(hidden, HIDDEN)), outlines=followed.outlines)
