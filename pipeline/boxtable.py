"""The box table: boxes for any videos but Toybox's."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from common.errors import UserError
from pipeline.boxfile import BadRow, Box, BoxFile
from pipeline.track import Row, Track


def read_tracks(files: Sequence[BoxFile], videos: Path, problems: list[str]) -> list[Track]:
    tracks: dict[str, Track] = {}

    @cache
    def track_for(video: str, class_name: str, name: str, split: str) -> Track:
        if not (video and class_name and name):
            raise BadRow("video, class and object must all be filled in, in every row.")
        if split.lower() not in ("", "train", "test"):
            raise BadRow(f"split must be train or test, not {split!r}.")
        class_name, name = (unicodedata.normalize("NFC", text) for text in (class_name, name))
        object_id = name if name.startswith(f"{class_name}_") else f"{class_name}_{name}"
        given = Track(_video_name(video, videos), class_name, object_id, split.lower())
        track = tracks.setdefault(given.name, given)
        for what in ("class_name", "object", "split"):
            if getattr(track, what) != getattr(given, what):
                raise BadRow(
                    f"{track.name} has {what.removesuffix('_name')} {getattr(given, what)!r} here and "
                    f"{getattr(track, what)!r} in {track.rows[0].where}. "
                    "A video has one class, object and split."
                )
        return track

    def take(file: BoxFile, where: str, box: Box | None, when: str, *labels: str) -> None:
        if "frame" in file.columns:
            row = Row(where, box, frame=file.whole_number(when, "frame", least=0))
        elif (seconds := file.number(when, "time")) >= 0:
            row = Row(where, box, seconds=seconds)
        else:
            raise BadRow(f"time counts seconds from the first frame, and cannot be {when}.")
        video, class_name, name, *split = labels
        track_for(video, class_name, name, "".join(split)).rows.append(row)

    for file in files:
        when = [name for name in ("frame", "time") if name in file.columns]
        split = ["split"] if "split" in file.columns else []
        try:
            if len(when) != 1:
                raise UserError(f"{file.where}: needs a frame column or a time column, and not both.")
            file.read([*when, "video", "class", "object", *split], partial(take, file), problems)
        except UserError as error:
            problems.append(str(error))
    problems.extend(_contradictions(list(tracks.values())))
    return list(tracks.values())


def _video_name(cell: str, videos: Path) -> str:
    path = PurePosixPath(cell.replace("\\", "/"))
    if PureWindowsPath(cell).anchor or ".." in path.parts or "\0" in cell:
        raise BadRow(f"video must be a path within the video folder, not {cell!r}.")
    # macOS stores an accent apart from its letter; a spreadsheet stores the two as one.
    spellings = [str(path), *(unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))]
    return next((name for name in spellings if (videos / name).exists()), spellings[0])


def _canonical(name: str) -> str:
    """The same for the ways in which people and spreadsheets spell one name, such as 1, 01 and 1.0."""
    letters = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<!\d)(?<!\d[.,])0*(\d+)(?:[.,]0+)?(?![.,]?\d)", r"\1", letters)


def _contradictions(tracks: Sequence[Track]) -> list[str]:
    """What is wrong between one video and another."""
    found = []
    classes: dict[str, Track] = {}
    objects: dict[str, Track] = {}
    for track in tracks:
        same_class = classes.setdefault(_canonical(track.class_name), track)
        same_object = objects.setdefault(_canonical(track.object), track)
        if same_class.class_name != track.class_name:
            other, fault = same_class, f"class {track.class_name} is spelt {same_class.class_name}"
        elif same_object.object != track.object:
            other, fault = same_object, f"object {track.object} is spelt {same_object.object}"
        elif same_object.class_name != track.class_name:
            other, fault = same_object, f"the object id {track.object} belongs to another class"
        elif bool(track.split) != bool(tracks[0].split):
            other, fault = tracks[0], "split is for all rows or none, but is given only here or only"
        elif same_object.split != track.split:
            other, fault = same_object, f"object {track.object} is {track.split} here but {same_object.split}"
        else:
            continue
        found.append(f"{track.rows[0].where}: {fault} in {other.rows[0].where}. Make them agree.")
    return found
