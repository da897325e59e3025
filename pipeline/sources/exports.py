"""What the formats of labelling tools share: tracks that have an id, and no name."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation, Row, overlaps
from objectplay.pipeline.sources.layout import object_id, own_parts
from objectplay.pipeline.sources.other_formats import explained
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo

# CVAT names a download after its task, in lower case. A browser numbers a second one.
_DOWNLOAD = re.compile(r"(?:task_)?(.+?)(?:(?:-|_annotations_|_dataset_)\d{4}(?:_\d\d){5}.*| ?\(\d+\))")


Kind = TypeVar("Kind", bound=Annotation)
Exported = TypeVar("Exported", bound="ExportedAnnotation")


class Numbered(NamedTuple):
    """A track as a tool exports it."""

    id: str  # within its video
    class_name: str  # empty where the format names none
    rows: list[Row]


@dataclass
class ExportedAnnotation(Annotation):
    """A tool lets a box shrink to nothing, or leave the frame. The object is then out of view."""

    strays: int = 0  # the boxes of its video's tracks that never have an area

    @property
    def knows_frame_size(self) -> bool:
        """If not, a track that lies mostly outside the frame is refused, as it may be of another."""
        return False

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        drawn = [row for row in self.rows if has_area(row.box)]
        outside = [row for row in drawn if row.box and not overlaps(row.box, *size_of(row, info))]
        if outside and not self.knows_frame_size:
            if 2 * len(outside) > len(drawn):
                return Annotation.to_track(replace(self, rows=drawn), info, problems, dropped)
            say(
                f"{outside[0].where}: {len(outside):,} boxes of this track lie outside {self.video}, and "
                "are left out. If they were drawn on a larger frame, the others are wrong too."
            )
        rows = []
        dropped.update(["without_area"] * self.strays)
        for row in self.rows:
            if row.box and not (has_area(row.box) and overlaps(row.box, *size_of(row, info))):
                dropped["outside" if has_area(row.box) else "without_area"] += 1
                row = row._replace(box=None)
            rows.append(row)
        return Annotation.to_track(replace(self, rows=rows), info, problems, dropped)


def has_area(box: Box | None) -> bool:
    return bool(box and box[2] > 0 and box[3] > 0)


def size_of(row: Row, info: VideoInfo) -> list[int]:
    """The width and height of its frame, or of the last one if it lies after the end."""
    sizes = info.photographs or [[info.width, info.height]]
    return sizes[min(row.frame or 0, len(sizes) - 1)]


def read_each(
    paths: Sequence[Location], read: Callable[[Location], list[Kind]], problems: list[str]
) -> list[Kind]:
    """A file's first fault goes to `problems`. A tool makes the same mistake in every row."""
    found = []
    for path in paths:
        try:
            if not (of_file := read(path)):
                raise UserError(f"{path} holds no box.")
            found += of_file
        except UserError as error:
            problems.append(explained(path, error))
    return found


def task_of_download(name: str) -> str:
    """The name of the task that CVAT exported under this name, which has no suffix."""
    return match[1] if (match := _DOWNLOAD.fullmatch(name)) else name


def named(
    videos: VideoFolder, video: str, tracks: Sequence[Numbered], kind: Callable[..., Kind]
) -> list[Kind]:
    """A video's only track is the object that its path names. Several are told apart by their ids."""
    path, own_name = videos.labels(video), own_parts(stem(video))[-1]
    # Ids start again in each video, so they say nothing of the other videos in an object's folder.
    in_video = path.name if path.name == own_name else f"{path.name}_{own_name}"
    annotations = []
    for track in tracks:
        class_name = unicodedata.normalize("NFC", track.class_name.strip()) or path.class_name
        name = path.name if len(tracks) == 1 else f"{in_video}_{track.id}"
        labels = (class_name, object_id(class_name, name), path.split, path.motion)
        annotations.append(kind(video, *labels, rows=track.rows, group=object_id(path.class_name, path.name)))
    return annotations


def drawn(
    videos: VideoFolder, video: str, tracks: Sequence[Numbered], kind: Callable[..., Exported]
) -> list[Exported]:
    """As `named`, without the tracks that a slip of the mouse made."""
    kept, strays = list[Numbered](), list[Row]()
    for track in tracks:
        if any(has_area(row.box) for row in track.rows):
            kept.append(track)
        else:
            strays += (row for row in track.rows if row.box)
    if strays:
        say(f"{strays[0].where}: a track that has no area within {video} is left out.")
    found = named(videos, video, kept, kind)
    for first in found[:1]:
        first.strays = len(strays)
    return found


def with_gaps(rows: Sequence[Row], step: int, source: str = "annotated") -> list[Row]:
    """For a format with a row every `step` frames: where one is missing, there is no box."""
    ordered = sorted(rows, key=lambda row: row.frame or 0)
    return ordered + [
        Row(row.where, None, (row.frame or 0) + 1, source=source)
        for row, after in pairwise(ordered)
        if row.box and (after.frame or 0) - (row.frame or 0) > step
    ]


def sorted_by_letter(names: Sequence[str], video: str, where: str) -> list[int]:
    """The frame of each picture in CVAT's order. Empty where that is the order of the frames."""
    order = sorted(range(len(names)), key=names.__getitem__)
    if not (moved := [place for place, frame in enumerate(order) if frame != place]):
        return []
    say(
        f"{where}: does not say how the pictures of {video} were sorted. They are taken by letter, as CVAT "
        f"does unless told otherwise, so {names[order[moved[0]]]} precedes {names[moved[0]]}. If the task "
        "was sorted in another way, export it as 'CVAT for images'."
    )
    return order


def reordered(rows: Sequence[Row], order: Sequence[int]) -> list[Row]:
    """The rows that have a box, each on the frame that its number means."""
    return [
        row._replace(frame=order[place] if (place := row.frame or 0) < len(order) else place)
        for row in rows
        if row.box
    ]


def number(value: Any, what: str, where: str) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not abs(parsed) < 1e9:
        raise UserError(
            f"{where}: {what} " + ("is missing." if value is None else f"is {value!r}, not a number.")
        )
    return parsed


def frame_number(value: Any, where: str, *, first: int) -> int:
    """From 0, where the format counts from `first`."""
    frame = number(value, "the frame", where)
    if frame % 1 or frame < first:
        raise UserError(f"{where}: frames are whole numbers from {first} in this format, not {value}.")
    return int(frame) - first
