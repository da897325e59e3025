"""What the user gave and what the model saw, as one track."""

from dataclasses import replace
from itertools import pairwise

from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.video import VideoInfo

HIDDEN = (None, "annotated")  # an empty row of any other source leaves its frame to the model


def given_boxes(track: Track) -> dict[int, Box]:
    return {frame: box for frame, box in zip(track.frames, track.boxes, strict=True) if box}


def hidden_frames(track: Track, frames: list[int]) -> set[int]:
    """Those of these ascending frames that the user's empty rows are on, or lie between two in a row."""
    rows, hidden, waiting = track.rows(), set(), iter(frames)
    frame = next(waiting, None)
    for before, after in pairwise(track.frames):
        while frame is not None and frame < after:
            if frame > before and rows[before] == rows[after] == HIDDEN:
                hidden.add(frame)
            frame = next(waiting, None)
    return hidden | {frame for frame, row in rows.items() if row == HIDDEN}


def is_dropped(track: Track, video: VideoInfo) -> bool:
    """Whether the user has marked it as hidden from its first frame to its last."""
    whole = track.frames[:1] + track.frames[-1:] == [0, len(video.ticks()) - 1]
    return whole and all(row == HIDDEN for row in track.rows().values())


def complete(track: Track, followed: Followed) -> Track:
    """The user's word stands over the model's."""
    rows = {frame: (box, "tracked") for frame, box in zip(followed.frames, followed.boxes, strict=True)}
    given = {frame: row for frame, row in track.rows().items() if row[0]}
    hidden = dict.fromkeys(hidden_frames(track, followed.frames), HIDDEN)
    return replace(track.with_rows(rows | hidden | given), outlines=followed.outlines)
