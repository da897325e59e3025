"""All that is particular to Toybox: its file names, its clock, its split and its faulty boxes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from pathlib import PurePosixPath

import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.csv_file import BadRow, BoxFile
from objectplay.pipeline.sources.video_folder import VideoFolder
from objectplay.pipeline.track import Box, Clock, Track
from objectplay.pipeline.video import VideoInfo

NAME = "toybox"
COLUMNS = ("ca", "no", "tr", "fr")
CREDIT = (
    "Toybox, by Wang et al. 2018, AIVAS Lab, with boxes drawn by Mechanical Turk workers "
    "(github.com/aivaslab/toybox_toolbox). We know of no licence for the data."
)
WIDTH, HEIGHT = 1920, 1080
FR_PER_SECOND = 6
MOTIONS = ("rxplus", "rxminus", "ryplus", "ryminus", "rzplus", "rzminus", "hodgepodge")
# Each class's archive, and the test objects of the paper.
CLASSES = {
    "airplane": ("vehicles", (2, 6, 15)),
    "ball": ("households", (1, 7, 9)),
    "car": ("vehicles", (6, 11, 13)),
    "cat": ("animals", (4, 9, 15)),
    "cup": ("households", (12, 13, 15)),
    "duck": ("animals", (5, 9, 13)),
    "giraffe": ("animals", (1, 5, 13)),
    "helicopter": ("vehicles", (5, 10, 15)),
    "horse": ("animals", (1, 10, 15)),
    "mug": ("households", (12, 13, 14)),
    "spoon": ("households", (5, 7, 8)),
    "truck": ("vehicles", (2, 6, 8)),
}
MISSPELT_MOTIONS = {
    ("car_03", "rzminusb"): "rzminus",
    ("duck_06", "rxminu"): "rxminus",
    ("giraffe_02", "rplus"): "rzplus",
}
COLLAPSED_BELOW = 0.3  # of the smaller neighbour's area
END_DROPPED_BELOW = 0.01

_FOLDER = re.compile(r"([a-z]+_\d\d)_pivothead")
_FILE = re.compile(r"([a-z]+_\d\d)_pivothead_([a-z]+)\.mp4")


def source_frame(fr: np.ndarray, fps: Fraction) -> np.ndarray:
    """The frame, from 0, that `ffmpeg -r 6` writes as its image number `fr`, from 1.

    This is max(fr - 1, ceil((fr - 2.1) * fps / 6 - 1)), in whole numbers.
    """
    ceiling = -((21 - 10 * fr) * fps.numerator // (10 * FR_PER_SECOND * fps.denominator))
    return np.maximum(fr - 1, ceiling - 1)


class ToyboxAnnotation(Annotation):
    """Its rows count in `fr` and in 1080p pixels until they become a track."""

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        fps = Fraction(info.nominal_fps)
        rows = _repair(sorted(self.rows, key=lambda row: row.frame or 0), dropped)
        frames = source_frame(np.array([row.frame for row in rows], np.int64), fps).tolist()
        if (info.width, info.height) != (WIDTH, HEIGHT):
            scale = [info.width / WIDTH, info.height / HEIGHT] * 2
            rows = [row._replace(box=row.box and np.multiply(row.box, scale).tolist()) for row in rows]
        rows = [Row(r.where, r.box, frame, None, r.source) for r, frame in zip(rows, frames, strict=True)]
        track = Annotation.to_track(replace(self, rows=rows), info, problems, dropped)
        last = max(track.frames, default=-1)
        steps = source_frame(np.arange(1, last + 2), fps)  # there are never more steps than frames
        top_rate = 1 if self.motion == "hodgepodge" else FR_PER_SECOND
        return replace(track, clock=Clock(FR_PER_SECOND, steps[steps <= last].tolist(), top_rate))


def _repair(rows: list[Row], dropped: Counter[str]) -> list[Row]:
    """Replace each collapsed box by the mean of the nearest boxes; drop a speck at either end."""
    boxes = {row.frame: row.box for row in rows if row.box}
    frames, given = list(boxes), list(boxes.values())
    areas = [box[2] * box[3] for box in given]
    if len(areas) < 2:
        return rows
    specks = {frames[i] for i, j in ((0, 1), (-1, -2)) if areas[i] < END_DROPPED_BELOW * areas[j]}
    dropped["collapsed_at_end"] += len(specks)
    means = {
        frames[i]: [(a + b) / 2 for a, b in zip(given[i - 1], given[i + 1], strict=True)]
        for i in range(1, len(areas) - 1)
        if areas[i] < COLLAPSED_BELOW * min(areas[i - 1], areas[i + 1])
    }
    return [
        row._replace(box=means[row.frame], source="repaired") if row.frame in means else row
        for row in rows
        if row.frame not in specks
    ]


def recognises(path: Location) -> bool:
    return set(COLUMNS) <= set(BoxFile(path).columns)


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    on_disk = _find_videos(videos.names)
    annotations: dict[str, Annotation] = {}

    @cache
    def annotation_for(class_name: str, number: int, motion: str) -> Annotation:
        if class_name not in CLASSES or motion not in MOTIONS:
            raise BadRow(f"Toybox has no class {class_name!r} with a boxed motion {motion!r}.")
        archive, test_objects = CLASSES[class_name]
        object_id = f"{class_name}_{number:02}"
        usual = f"{archive}/{object_id}_pivothead/{object_id}_pivothead_{motion}.mp4"
        found = on_disk.get((object_id, motion), [usual])
        if usual not in found and len(found) > 1:
            raise BadRow(f"its video could be {' or '.join(found)}. Keep one in the video folder.")
        name = usual if usual in found else found[0]
        split = "test" if number in test_objects else "train"
        return annotations.setdefault(name, ToyboxAnnotation(name, class_name, object_id, split, motion))

    def take(file: BoxFile, where: str, box: Box | None, ca: str, no: str, tr: str, fr: str) -> None:
        row = Row(where, box, file.whole_number(fr, "fr", least=1))
        annotation_for(ca.lower(), file.whole_number(no, "no", least=1), tr.lower()).rows.append(row)

    for file in map(BoxFile, paths):
        try:
            file.read(COLUMNS, partial(take, file), problems)
        except UserError as error:
            problems.append(str(error))
    return list(annotations.values())


def _find_videos(videos: list[str]) -> dict[tuple[str, str], list[str]]:
    """Video names by object and motion. The folder names the object, as some files name the wrong one."""
    found = defaultdict(list)
    for path in map(PurePosixPath, videos):
        if match := _FILE.fullmatch(path.name.lower()):
            object_id = (_FOLDER.fullmatch(path.parent.name.lower()) or match)[1]
            found[object_id, MISSPELT_MOTIONS.get((object_id, match[2]), match[2])].append(str(path))
    return found
