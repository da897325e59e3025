"""What the formats of labelling tools share: tracks that have an id, and no name."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.layout import object_id, own_parts
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Box


class Numbered(NamedTuple):
    """A track as a tool exports it."""

    id: str  # within its video
    class_name: str  # empty where the format names none
    rows: list[Row]


def read_each(
    paths: Sequence[Location], read: Callable[[Location], list[Annotation]], problems: list[str]
) -> list[Annotation]:
    """A file's first fault goes to `problems`. A tool makes the same mistake in every row."""
    found = []
    for path in paths:
        try:
            if not (of_file := read(path)):
                raise UserError(f"{path} holds no box.")
            found += of_file
        except UserError as error:
            problems.append(str(error))
    return found


def named(
    videos: VideoFolder, video: str, tracks: Sequence[Numbered], kind: Callable[..., Annotation] = Annotation
) -> list[Annotation]:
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


def sized(box: Box, where: str) -> Box:
    if box[2] <= 0 or box[3] <= 0:
        raise UserError(f"{where}: the box has no size ({box[2]:g} × {box[3]:g}). Correct or delete it.")
    return [round(value, 6) for value in box]
