"""MOT's SEQUENCE/gt/gt.txt: frame, id, left, top, width, height, and then flag, class and visibility."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.csv_file import read_lines
from objectplay.pipeline.sources.exports import Numbered, frame_number, named, number, read_each, sized
from objectplay.pipeline.sources.video_folder import VideoFolder

NAME, CREDIT = "MOT", ""
# From MOT16 on. In MOT15's ten columns, the last three are -1 or world coordinates.
WITH_CLASS_AND_VISIBILITY = 9


def recognises(path: Location) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    first = next(filter(str.strip, read_lines(path)), "")
    return path.name == "gt.txt" or bool(re.fullmatch(r"[-\d.,\s]+", first) and first.count(",") >= 5)


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    return read_each(paths, partial(_read_file, videos), problems)


def _read_file(videos: VideoFolder, path: Location) -> list[Annotation]:
    rows: dict[int, list[Row]] = defaultdict(list)
    class_ids: dict[int, int] = {}
    for line_number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        where = f"{path}, row {line_number}"
        cells = line.strip().rstrip(",").split(",")
        if len(cells) < 6:
            raise UserError(f"{where}: needs frame, id, left, top, width and height, parted by commas.")
        frame = frame_number(cells[0], where, first=1)
        track_id, *values = (number(cell, f"column {i}", where) for i, cell in enumerate(cells[1:], start=2))
        if track_id < 0 or track_id % 1:
            raise UserError(f"{where}: its id is {cells[1]}, so it is a detection, of no known object.")
        if values[4:5] == [0]:  # to be ignored
            continue
        detailed = len(cells) == WITH_CLASS_AND_VISIBILITY
        if detailed and values[5] > 0:
            class_ids[int(track_id)] = int(values[5])
        hidden = detailed and values[6] == 0
        rows[int(track_id)].append(Row(where, None if hidden else sized(values[:4], where), frame))
    classes = _class_names(path, set(class_ids.values()))
    tracks = [
        Numbered(str(track_id), classes.get(class_ids.get(track_id, 0), ""), _with_gaps(of_track))
        for track_id, of_track in rows.items()
        if any(row.box for row in of_track)
    ]
    folder = path.absolute().parent
    sequence = (folder.parent if folder.name == "gt" else folder) if path.stem == "gt" else folder / path.stem
    return (
        named(videos, videos.find(str(path), sequence.name and sequence.as_posix()), tracks) if tracks else []
    )


def _class_names(path: Location, used: set[int]) -> dict[int, str]:
    """From the labels.txt that CVAT writes. Without it, the numbers, if there are several."""
    if not (labels := path.with_name("labels.txt")).exists():
        return {class_id: str(class_id) for class_id in used if len(used) > 1}
    names = dict(enumerate(filter(str.strip, read_lines(labels)), start=1))
    if unknown := used - set(names):
        raise UserError(f"{path} has class {min(unknown)}, and {labels} names only {len(names)}.")
    return names


def _with_gaps(rows: list[Row]) -> list[Row]:
    """The format has a row for every frame that shows the object, so where one is missing it is hidden."""
    ordered = sorted(rows, key=lambda row: row.frame or 0)
    steps = [(before, (after.frame or 0) - (before.frame or 0)) for before, after in pairwise(ordered)]
    # Unless the whole track was labelled at a step of several frames.
    least = min((step for _, step in steps if step), default=1)
    regular = least if sum(step == least for _, step in steps) > 1 else 1
    return rows + [Row(row.where, None, (row.frame or 0) + 1) for row, step in steps if step > regular]
