"""An annotation: a track as box files give it, before its rows are matched to the video's frames."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from objectplay.pipeline.sampling import geometry
from objectplay.pipeline.sampling.clock import nearest_frames
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo


class Row(NamedTuple):
    """One box, at a frame or at a time."""

    where: str  # the file and row, for messages
    box: Box | None  # None: the object is out of view
    frame: int | None = None
    seconds: float | None = None  # in place of the frame
    source: str = "annotated"
    outline: str = ""


@dataclass
class Annotation:
    """The labels and rows of one object in one video."""

    video: str  # its path within the video folder
    class_name: str
    object: str
    split: str
    motion: str = ""
    rows: list[Row] = field(default_factory=list)
    group: str = ""
    is_fix: bool = False  # from the review page
    subset: str = ""  # the name that a labelling tool has for its part of the data set

    @property
    def where(self) -> str:
        return self.rows[0].where if self.rows else f"the path of {self.video}"

    def unchecked_track(self) -> Track:
        """For a video that is not read, so only the rows that name a frame."""
        rows = {row.frame: (row.box, row.source) for row in self.rows if row.frame is not None}
        empty = Track(self.video, self.class_name, self.object, self.motion, self.split, [], [], [])
        return empty.with_rows(rows)

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        """Put each row on its frame. Faulty rows go to `problems`, and those left out count in `dropped`."""
        seconds = info.seconds()
        last = len(seconds) - 1
        interval = seconds[-1] / last if last else 1.0
        sizes, usual_size = info.photographs, [info.width, info.height]
        placed: dict[int, Row] = {}
        for row in self.rows:
            if row.seconds is None:
                frame = row.frame or 0
                late = (frame - last) * interval
            else:
                frame = int(nearest_frames(seconds, np.array(row.seconds - 1e-9)))
                late = row.seconds - seconds[-1] if row.seconds > seconds[-1] + interval + 1e-6 else 0
            if late > 1 + interval:
                problems.append(
                    f"{row.where}: the box lies {late:.1f} s after the end of {self.video}, which has "
                    f"{last + 1} frames in {seconds[-1] + interval:.1f} s. Is it the right video?"
                )
            elif late > 0:
                dropped["after_end"] += row.box is not None
            elif row.box and not overlaps(row.box, *(size := sizes[frame] if sizes else usual_size)):
                problems.append(
                    f"{row.where}: the box lies outside {self.video}, which is {size[0]} × "
                    f"{size[1]} when upright. Give it in those pixels."
                )
            elif placed.setdefault(frame, row).box != row.box:
                problems.append(
                    f"{row.where}: frame {frame} of {self.video} has another box in {placed[frame].where}. "
                    "Keep one."
                )
        frames = sorted(placed)
        return Track(
            self.video,
            self.class_name,
            self.object,
            self.motion,
            self.split,
            frames=frames,
            boxes=[placed[frame].box for frame in frames],
            sources=[placed[frame].source for frame in frames],
            group=self.group,
            outlines={str(frame): row.outline for frame, row in placed.items() if row.outline},
        )


def to_tracks(
    annotations: Sequence[Annotation],
    videos: Mapping[str, VideoInfo],
    problems: list[str],
    dropped: Counter[str],
    *,
    later_wins: bool,
) -> list[Track]:
    """A track for each object in each video, in that order, from however many files describe it."""
    tracks: dict[tuple[str, str], tuple[Track, str]] = {}
    for one in annotations:
        track = one.to_track(videos[one.video], problems, dropped)
        if (key := (one.video, one.object)) in tracks:
            earlier, where = tracks[key]
            old, new = earlier.rows(), track.rows()
            differing = [frame for frame in old.keys() & new.keys() if old[frame][0] != new[frame][0]]
            if differing and not later_wins:
                problems.append(
                    f"{one.where}: frame {min(differing)} of {one.video} has another box after "
                    f"{where}. Keep one."
                )
            track = earlier.with_rows(old | new)
        tracks[key] = track, one.where
    return [tracks[key][0] for key in sorted(tracks)]


def overlaps(box: Box, frame_width: int, frame_height: int) -> bool:
    left, top, width, height = box
    return -width < left < frame_width and -height < top < frame_height


def central_square(annotation: Annotation, info: VideoInfo) -> Annotation:
    """The keyword `whole`, for videos that need no box."""
    count = len(info.ticks())
    frames = list(range(count)) if info.photographs else sorted({0, count - 1})
    rows = [
        Row(
            annotation.where, geometry.central_square(width, height, info.pixel_aspect), frame, source="whole"
        )
        for frame, (width, height) in zip(frames, info.sizes(frames).tolist(), strict=True)
    ]
    return replace(annotation, rows=rows)
