"""The box table: our own format, which `track` and the review page write too."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from objectplay.core.errors import UserError
from objectplay.core.files import as_typed, write_csv
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.csv_file import BOX_COLUMNS, BadRow, BoxFile
from objectplay.pipeline.sources.layout import Labels, object_id
from objectplay.pipeline.sources.other_formats import explained
from objectplay.pipeline.sources.video_folder import VideoFolder, ambiguous
from objectplay.pipeline.track import BOX_SOURCES, LEFT_OUT, Box, Track

NAME, CREDIT = "box table", ""
LABELS = ("class", "object", "split", "motion")
_FIELDS = {"video": "video", "class": "class_name", "object": "object", "split": "split", "motion": "motion"}
Cells = tuple[tuple[str, str], ...]  # a row's labels, each with its column


def recognises(path: Location) -> bool:
    return True


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    annotations: dict[tuple[str, str], Annotation] = {}

    @cache
    def annotation_for(video: str, cells: Cells) -> Annotation:
        given = _labelled(videos, video, dict(cells))
        annotation = annotations.setdefault((given.video, given.object), given)
        for what in ("class_name", "split", "motion"):
            if getattr(annotation, what) != getattr(given, what):
                raise BadRow(
                    f"{given.object} in {given.video} has {what.removesuffix('_name')} "
                    f"{getattr(given, what)!r} here and {getattr(annotation, what)!r} in {annotation.where}. "
                    "Make them agree."
                )
        return annotation

    def take(file: BoxFile, columns: list[str], where: str, box: Box | None, *cells: str) -> None:
        when, video, *others = cells
        labels = dict(zip(columns, others, strict=True))
        source = labels.pop("box_source", "").lower() or "annotated"
        if source not in BOX_SOURCES:
            raise BadRow(f"box_source must be empty or one of {', '.join(BOX_SOURCES)}, not {source!r}.")
        if "frame" in file.columns:
            row = Row(where, box, frame=file.whole_number(when, "frame", least=0), source=source)
        elif (seconds := file.number(when, "time")) >= 0:
            row = Row(where, box, seconds=seconds, source=source)
        else:
            raise BadRow(f"time counts seconds from the first frame, and cannot be {when}.")
        annotation_for(video, tuple(labels.items())).rows.append(row)

    columns: list[str] = []
    for path in paths:
        try:
            file = BoxFile(path)
            when = [name for name in ("frame", "time") if name in file.columns]
            if len(when) != 1:
                raise UserError(f"{file.where}: needs a frame column or a time column, and not both.")
            columns = _label_columns(file)
            file.read([*when, "video", *columns], partial(take, file, columns), problems)
        except UserError as error:
            problems.append(explained(path, error))
    found = list(annotations.values())
    problems.extend(
        f"{one.where}: split is for all rows or none, but is given only here or only in {found[0].where}. "
        "Make them agree."
        for one in found
        if bool(one.split) != bool(found[0].split)
    )
    # The review page names its file so, and gives it a box_source column but none of the model's boxes.
    of_model = any(
        row.box and row.source not in ("annotated", *LEFT_OUT) for one in found for row in one.rows
    )
    is_fix = bool(re.search("(?<![a-z])fixes", paths[0].name.lower())) or (
        "box_source" in columns and not of_model
    )
    return [replace(one, is_fix=is_fix) for one in found]


def _label_columns(file: BoxFile) -> list[str]:
    """Paths stand in for missing columns, unless one seems to be there under another name."""
    present, optional = set(file.columns), (*LABELS, "box_source")
    unknown = present - {"", "video", "frame", "time", *BOX_COLUMNS, *optional}
    if "class" in present or ("object" in present and unknown):
        present |= {"class", "object"}
    return [name for name in optional if name in present]


def _labelled(videos: VideoFolder, cell: str, cells: dict[str, str]) -> Annotation:
    """What a column does not say, the video's path does."""
    if "" in (cell, cells.get("class"), cells.get("object")):
        raise BadRow("video, class and object must all be filled in, in every row.")
    if cells.get("split", "").lower() not in ("", "train", "test"):
        raise BadRow(f"split must be train or test, not {cells['split']!r}.")
    video = _video_name(as_typed(cell), videos)
    try:
        path = videos.labels(video) if videos.layout or "class" not in cells else Labels("", "")
    except UserError as error:
        raise BadRow(error) from None
    class_name, name, split, motion = (
        unicodedata.normalize("NFC", as_typed(cells.get(column, ""))) or of_path
        for column, of_path in zip(LABELS, path, strict=True)
    )
    return Annotation(video, class_name, object_id(class_name, name), split.lower(), motion)


def _video_name(cell: str, videos: VideoFolder) -> str:
    path = PurePosixPath(cell.replace("\\", "/"))
    if PureWindowsPath(cell).anchor or ".." in path.parts or "\0" in cell or not path.parts:
        raise BadRow(f"video must be a path within the video folder, not {cell!r}.")
    if exact := videos.exact(str(path)):
        return exact
    found = videos.matches(cell) if len(path.parts) == 1 else []
    if len(found) > 1:
        raise BadRow(ambiguous(cell, found))
    return next(iter(found), str(path))  # scan reports a missing video, unless it is excluded


def write_box_table(tracks: Sequence[Track], out: Path) -> None:
    """The table builds the same shards as the tracks would."""
    fields = {column: name for column, name in _FIELDS.items() if any(getattr(t, name) for t in tracks)}
    if not all(track.split for track in tracks):  # it is for all rows or none
        fields.pop("split", None)
    rows = (
        [*(getattr(track, name) for name in fields.values()), frame, *(box or ("",) * 4), source]
        for track in tracks
        for frame, (box, source) in track.rows().items()
    )
    write_csv(out, [*fields, "frame", *BOX_COLUMNS, "box_source"], rows)
