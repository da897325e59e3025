"""MOT's SEQUENCE/gt/gt.txt: frame, id, left, top, width, height, and then flag, class and visibility."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.media.frame_folder import frame_names
from objectplay.pipeline.sampling.geometry import around_rotated
from objectplay.pipeline.sources import exports
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.archives import is_zip, members
from objectplay.pipeline.sources.csv_file import read_lines
from objectplay.pipeline.sources.exports import ExportedAnnotation, Numbered, frame_number, number
from objectplay.pipeline.sources.video_folder import VideoFolder
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

NAME, CREDIT = "MOT", ""
# From MOT16 on. In MOT15's ten columns, the last three are -1 or world coordinates.
WITH_CLASS_AND_VISIBILITY = 9
NO_TRACK = -1
# The share of a video before which the end of its boxes is reported: of CVAT's files, and of any.
EARLY_FOR_CVAT, EARLY = 0.95, 0.6


class GroundTruth(NamedTuple):
    """A gt.txt, on the disk or in a zip."""

    where: str
    lines: list[str]
    labels: list[str] | None  # those of the labels.txt that CVAT writes beside it
    sequence: PurePosixPath


@dataclass
class MotAnnotation(ExportedAnnotation):
    """The format does not state its video's length, so only the boxes can show that it has fewer frames."""

    last_frame: int | None = None  # of all its file's rows; given to one annotation of each file
    early: float = EARLY

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        count, where = len(info.ticks()), self.where.rpartition(", row")[0]
        if self.last_frame is not None and self.last_frame + 2 < self.early * count:
            say(
                f"{where}: its boxes end after {(self.last_frame + 1) / count:.0%} of {self.video}, at frame "
                f"{self.last_frame + 1:,} of {count:,}. If it is from a CVAT task with a frame step, a start "
                "frame or deleted frames, they are on the wrong frames, as CVAT's MOT export renumbers "
                "those that are kept. Then export it as 'CVAT for video'."
            )
        return super().to_track(info, problems, dropped)


def recognises(path: Location) -> bool:
    if is_zip(path):
        with members(path) as files:
            return any(member.name == "gt.txt" for member in files)
    if path.suffix.lower() != ".txt":
        return False
    first = next(filter(str.strip, read_lines(path)), "")
    return path.name == "gt.txt" or bool(re.fullmatch(r"[-\d.,\s]+", first) and first.count(",") >= 5)


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    def read_file(path: Location) -> list[Annotation]:
        return [one for truth in _ground_truths(path) for one in _read_sequence(truth, videos)]

    return exports.read_each(paths, read_file, problems)


def _ground_truths(path: Location) -> list[GroundTruth]:
    def read_one(file: Location | zipfile.Path, where: str, place: PurePosixPath) -> GroundTruth:
        labels = cast(Path, file).parent / "labels.txt"
        names = list(filter(str.strip, read_lines(labels))) if labels.exists() else None
        folder = place.parent.parent if place.parent.name == "gt" else place.parent
        return GroundTruth(
            where, read_lines(file), names, folder if place.stem == "gt" else place.with_suffix("")
        )

    place = PurePosixPath(path.absolute().as_posix())
    if not is_zip(path):
        return [read_one(path, str(path), place)]
    with members(path) as files:
        truths = (file for file in files if file.name == "gt.txt")
        return [read_one(file, f"{path}, {file.at}", place.with_suffix("") / file.at) for file in truths]


def _read_sequence(truth: GroundTruth, videos: VideoFolder) -> Sequence[Annotation]:
    rows, class_ids = _rows(truth)
    if not any(row.box for of_track in rows.values() for row in of_track):
        return []
    sequence = truth.sequence
    video = videos.find(
        truth.where,
        sequence.name and str(sequence),
        altered=exports.task_of_download(sequence.name),
        remedy="Name the zip, or the folder that holds gt/, after the video.",
    )
    placed = _on_frames(rows, truth, videos.root / video, video)
    classes = _class_names(truth, set(class_ids.values()))
    tracks = [
        Numbered(track_id, classes.get(class_ids.get(track_id, 0), ""), _with_gaps(of_track))
        for track_id, of_track in placed.items()
    ]
    found = exports.drawn(videos, video, tracks, MotAnnotation)
    for first in found[:1]:
        first.last_frame = max(row.frame or 0 for of_track in placed.values() for row in of_track)
        first.early = EARLY if truth.labels is None else EARLY_FOR_CVAT
    return found


def _rows(truth: GroundTruth) -> tuple[dict[str, list[Row]], dict[str, int]]:
    """Each track's rows, with their frames as the file numbers them, and its class."""
    rows: dict[str, list[Row]] = defaultdict(list)
    class_ids: dict[str, int] = {}
    table = [(place, line.strip().rstrip(",").split(",")) for place, line in enumerate(truth.lines, start=1)]
    visibilities = {cells[-1].strip() for _, cells in table if len(cells) == WITH_CLASS_AND_VISIBILITY}
    # CVAT writes its flag `occluded` so, which is also set for an object that is only partly covered.
    is_flag = visibilities <= {"0.0", "1.0"}
    if visibilities <= {"0", "1", "0.0", "1.0"} and visibilities & {"0", "0.0"}:
        meaning = "CVAT's `occluded`, and those boxes are used" if is_flag else "hidden"
        say(f"{truth.where}: a visibility of 0 is read as {meaning}.")
    for line_number, cells in table:
        if cells == [""]:
            continue
        where = f"{truth.where}, row {line_number}"
        if len(cells) < 6:
            raise UserError(f"{where}: needs frame, id, left, top, width and height, parted by commas.")
        frame = frame_number(cells[0], where, first=0)
        given_id, *values = (number(cell, f"column {i}", where) for i, cell in enumerate(cells[1:], start=2))
        detailed = len(cells) == WITH_CLASS_AND_VISIBILITY
        # So CVAT writes each shape that is no track. Those of one class are one object.
        is_shape = detailed and given_id == NO_TRACK
        if (given_id < 0 and not is_shape) or given_id % 1:
            raise UserError(f"{where}: its id is {cells[1]}, so it is a detection, of no known object.")
        if values[4:5] == [0]:  # to be ignored
            continue
        track_id = f"shapes{max(values[5], 0):.0f}" if is_shape else f"{given_id:.0f}"
        if detailed and values[5] > 0:
            class_ids[track_id] = int(values[5])
        hidden = detailed and values[6] == 0 and not is_flag
        rows[track_id].append(Row(where, None if hidden else around_rotated(values[:4]), frame))
    for of_class in (rows[track_id] for track_id in rows if track_id.startswith("shapes")):
        for row, after in pairwise(sorted(of_class, key=lambda row: row.frame or 0)):
            if row.frame == after.frame:
                raise UserError(
                    f"{after.where}: its id is -1, as is that of {row.where} on the same frame, and nothing "
                    "says which object each is. Draw them as tracks."
                )
    return rows, class_ids


def _on_frames(
    rows: dict[str, list[Row]], truth: GroundTruth, path: Location, video: str
) -> dict[str, list[Row]]:
    """A number is a picture's name where all are. Otherwise it counts the frames from 1."""
    every = [row for of_track in rows.values() for row in of_track]
    names = frame_names(path) if path.is_dir() else []
    parts = [re.fullmatch(r"(.*?)(\d+)\.\w+", name) for name in names]
    prefixes = {part and part[1] for part in parts}
    by_name = {int(part[2]): frame for frame, part in enumerate(parts) if part and len(prefixes) == 1}
    numbers = {row.frame or 0 for row in every}
    # CVAT takes a name for the number only if it is nothing else.
    can_count = min(numbers) > 0 and max(numbers) <= len(names)
    follow_names = numbers <= by_name.keys() and (prefixes == {""} or not can_count)
    if follow_names and 0 not in numbers and by_name.keys() == set(range(len(names))):
        follow_names = truth.labels is not None
        say(
            f"{truth.where}: the pictures of {video} are numbered from 0, and the file does not say whether "
            f"its frames are. Its frame 1 is taken to be {names[follow_names]}."
        )
    if follow_names:
        return {key: [row._replace(frame=by_name[row.frame or 0]) for row in rows[key]] for key in rows}
    rows = {
        key: [row._replace(frame=frame_number(row.frame, row.where, first=1)) for row in rows[key]]
        for key in rows
    }
    if truth.labels is not None and (order := exports.sorted_by_letter(names, video, truth.where)):
        return {key: exports.reordered(rows[key], order) for key in rows}
    return rows


def _class_names(truth: GroundTruth, used: set[int]) -> dict[int, str]:
    """Without labels.txt, the numbers, if there are several."""
    if truth.labels is None:
        return {class_id: str(class_id) for class_id in used if len(used) > 1}
    names = dict(enumerate(truth.labels, start=1))
    if unknown := used - set(names):
        raise UserError(
            f"{truth.where} has class {min(unknown)}, and its labels.txt names only {len(names)}."
        )
    return names


def _with_gaps(rows: list[Row]) -> list[Row]:
    """The format has a row for every frame that shows the object, unless all were labelled at a step."""
    steps = [after - before for before, after in pairwise(sorted({row.frame or 0 for row in rows}))]
    least = min(steps, default=1)
    return exports.with_gaps(rows, least if steps.count(least) > 1 else 1)
