"""CVAT's XML, "for video" and "for images", of a job, a task or a project; also still in its zip."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.media.frame_folder import frame_names, is_picture
from objectplay.pipeline.sources import exports
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.archives import is_zip, members
from objectplay.pipeline.sources.cvat_shapes import (
    OTHER_SHAPES,
    OUTLINES,
    UNLABELLED,
    Loose,
    joined,
    objects_of,
    row_of,
)
from objectplay.pipeline.sources.exports import ExportedAnnotation, frame_number, number
from objectplay.pipeline.sources.other_formats import HOW_TO_EXPORT, HOW_TO_GIVE_MASKS
from objectplay.pipeline.sources.video_folder import VideoFolder, ambiguous
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

NAME, CREDIT = "CVAT", ""


class Task(NamedTuple):
    names: tuple[str, ...]  # that its video may have, the likeliest first
    size: tuple[float, ...]  # of its frames; empty if it is not stated
    offset: int  # of its frame numbers within a project
    step: int
    subset: str
    of_pictures: bool  # and not of a video file


@dataclass
class CvatAnnotation(ExportedAnnotation):
    size: tuple[float, ...] = ()  # of the video that was labelled, if it is stated
    sizes: dict[int, tuple[float, ...]] = field(default_factory=dict)  # likewise of each picture

    @property
    def knows_frame_size(self) -> bool:
        return bool(self.size or self.sizes)

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        first = min(self.rows, key=lambda row: row.frame or 0)
        size, wanted = self.sizes.get(first.frame or 0, self.size), tuple(exports.size_of(first, info))
        if size and size != wanted:
            problems.append(
                f"{self.where}: drawn on frames of {size[0]:g} × {size[1]:g}, but {self.video} is "
                f"{wanted[0]} × {wanted[1]} when upright. Is it the right video?"
            )
            return Annotation.to_track(replace(self, rows=[]), info, problems, dropped)
        rows = []
        for row in self.rows:
            if row.box and self.sizes:  # a later frame is scaled to the first one's size
                scale = np.divide(exports.size_of(row, info), self.sizes[row.frame or 0])
                row = row._replace(box=(np.tile(scale, 2) * row.box).tolist())
            rows.append(row)
        return ExportedAnnotation.to_track(replace(self, rows=rows), info, problems, dropped)


def recognises(path: Location) -> bool:
    return path.suffix.lower() == ".xml" or is_zip(path)


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    def read_file(path: Location) -> list[CvatAnnotation]:
        return [one for root in _roots(path) for one in _read_root(root, videos, path)]

    return [*exports.read_each(paths, read_file, problems)]


def _roots(path: Location) -> list[Element]:
    texts = [] if is_zip(path) else [path.read_bytes()]
    if is_zip(path):
        with members(path) as files:  # Datumaro writes a file for each subset
            every = [file for file in files if file.suffix.lower() == ".xml"]
            texts = [file.read_bytes() for file in [f for f in every if f.name == "annotations.xml"] or every]
    if not texts:
        raise UserError(
            f"{path} holds neither CVAT's annotations.xml nor MOT's gt.txt. If it holds a box table or Label "
            f"Studio's JSON, unpack it. For masks: {HOW_TO_GIVE_MASKS} Otherwise: {HOW_TO_EXPORT}"
        )
    try:
        roots = list(map(fromstring, texts))
    except ParseError as error:
        raise UserError(f"{path} is not a whole CVAT export ({error}). Export it again.") from None
    for root in (root for root in roots if root.tag != "annotations"):
        raise UserError(f"{path} is not a CVAT export: it starts with <{root.tag}>, not <annotations>.")
    return roots


def _read_root(root: Element, videos: VideoFolder, path: Location) -> list[CvatAnnotation]:
    tasks = _tasks(root, path)
    by_task: dict[str, list[Element]] = defaultdict(list)
    for element in (*root.findall("track"), *root.findall("image")):
        task_id = element.get("task_id", "") if len(tasks) > 1 else next(iter(tasks))
        if task_id not in tasks:
            raise UserError(f"{path}, {element.tag} {element.get('id')}: its task_id is not in <meta>.")
        by_task[task_id].append(element)
    shapes = (shape for elements in by_task.values() for element in elements for shape in element)
    if skipped := Counter(shape.tag for shape in shapes if shape.tag in OTHER_SHAPES):
        counts = ", ".join(f"{count} {tag}" for tag, count in skipped.items())
        say(f"{path}: left out, as they outline no object: {counts}.")
    found = []
    for task_id, elements in by_task.items():
        read_elements = _read_tracks if elements[0].tag == "track" else _read_images
        found += read_elements(elements, tasks[task_id], videos, path)
    return found


def _tasks(root: Element, path: Location) -> dict[str, Task]:
    """By id. A project numbers the frames of each subset on from one task to the next."""
    if not (listed := root.findall("meta/project/tasks/task")):
        # A job's export names no video, so the file's own name is tried.
        given = (root.findtext(name) for name in ("meta/source", "meta/*/source", "meta/task/name"))
        names = (*filter(None, given), path.stem, path.absolute().parent.name)
        size = next(root.iterfind("meta//original_size"), None)
        own = next((one for one in root.iterfind("meta/*") if one.tag in ("task", "job")), Element(""))
        return {"": _task(own, names, _size(size, path), 0)}
    tasks, ends = {}, Counter[str]()
    for task in sorted(listed, key=lambda task: number(task.findtext("id"), "a task's id", str(path))):
        task_id, subset = task.findtext("id", ""), task.findtext("subset", "")
        own_names = (task.findtext("source", ""), task.findtext("name", ""))
        tasks[task_id] = _task(task, own_names, _size(task.find("original_size"), path), ends[subset])
        where = f"{path}, task {task_id}"
        start, count = (int(number(task.findtext(key), key, where)) for key in ("start_frame", "size"))
        ends[subset] += start + count * tasks[task_id].step
    return tasks


def _task(task: Element, names: tuple[str, ...], size: tuple[float, ...], offset: int) -> Task:
    step = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
    of_pictures = task.findtext("mode") == "annotation"
    return Task(
        names, size, offset, int(step[1]) if step else 1, task.findtext("subset") or "default", of_pictures
    )


def _size(element: Element | None, path: Location) -> tuple[float, ...]:
    if element is None:
        return ()
    return tuple(number(element.findtext(s), s, f"{path}, original_size") for s in ("width", "height"))


def _video_of(task: Task, videos: VideoFolder, path: Location) -> str:
    return videos.find(str(path), *task.names, altered=exports.task_of_download(path.stem))


def _read_tracks(
    elements: list[Element], task: Task, videos: VideoFolder, path: Location
) -> list[CvatAnnotation]:
    drawn: dict[Element, list[tuple[Element, Row]]] = defaultdict(list)
    for track in elements:
        for shape in (shape for shape in track if shape.tag in OUTLINES):
            where = f"{path}, track {track.get('id')}, frame {shape.get('frame')}"
            frame = frame_number(shape.get("frame"), where, first=task.offset)
            drawn[track].append((shape, row_of(shape, track, frame, where)))
    if not any(row.box for shapes in drawn.values() for _, row in shapes):
        return []
    video = _video_of(task, videos, path)
    tracks = objects_of(drawn, task.step, str(path))
    if task.of_pictures and not (videos.root / video).is_dir():
        say(
            f"{path}: was drawn on pictures, which are taken to be all the frames of {video}. If they are "
            "only some of them, give their folder as the video."
        )
    elif task.of_pictures and (
        order := exports.sorted_by_letter(frame_names(videos.root / video), video, str(path))
    ):
        for one in tracks:
            one.rows[:] = exports.with_gaps(exports.reordered(one.rows, order), 1, UNLABELLED)
    return exports.drawn(videos, video, tracks, partial(CvatAnnotation, size=task.size, subset=task.subset))


def _read_images(
    images: list[Element], task: Task, videos: VideoFolder, path: Location
) -> list[CvatAnnotation]:
    """Such an export has no tracks, so an object is known by its label, and by its group if it has one."""
    by_video: dict[str, dict[int, Element]] = defaultdict(dict)
    for image, (video, frame) in zip(images, _frames(images, task, videos, path), strict=True):
        by_video[video][frame] = image
    found = []
    for video, frames in by_video.items():
        shapes, sizes, absent = [], {}, {}
        for frame, image in sorted(frames.items()):
            where = f"{path}, image {image.get('name')}"
            sizes[frame] = tuple(number(image.get(side), side, where) for side in ("width", "height"))
            absent[frame] = Row(where, None, frame, source=UNLABELLED)
            for shape in (shape for shape in image if shape.tag in OUTLINES and shape.get("label")):
                track_id = shape.findtext("attribute[@name='track_id']", "")
                group = track_id or shape.get("group_id", "")
                shapes.append(
                    Loose(shape.get("label", ""), group, group or "0", row_of(shape, shape, frame, where))
                )
        tracks = joined(shapes, "Export as 'CVAT for video'")
        step = _usual_step(list(sizes), task)
        for one in tracks:
            rows = absent | {row.frame or 0: row for row in one.rows}
            one.rows[:] = exports.with_gaps(list(rows.values()), step, UNLABELLED)
        subset = next(iter(frames.values())).get("subset", task.subset)
        found += exports.drawn(videos, video, tracks, partial(CvatAnnotation, sizes=sizes, subset=subset))
    return found


def _usual_step(frames: list[int], task: Task) -> int:
    """After a longer one, frames were deleted. A task may also have had only some of a folder's pictures."""
    steps = Counter(after - before for before, after in pairwise(frames))
    usual = (step for step, count in steps.items() if step == task.step or 2 * count > steps.total())
    return min(usual, default=max(steps, default=1))


def _frames(
    images: list[Element], task: Task, videos: VideoFolder, path: Location
) -> Iterator[tuple[str, int]]:
    """Each image's video and frame. CVAT calls a video's frames frame_000000 and so on."""
    names = [PurePosixPath(image.get("name", "").replace("\\", "/")) for image in images]
    if task.size or not any(is_picture(name.name) for name in names):
        video = _video_of(task, videos, path)
        for name in names:
            yield (
                video,
                frame_number(name.stem.removeprefix("frame_"), f"{path}, image {name}", first=task.offset),
            )
        return
    in_folders = defaultdict(list)
    for name in names:
        in_folders[name.parent].append(name.name)
    places = {folder: _folder_of(folder, files, task, videos, path) for folder, files in in_folders.items()}
    for name in names:
        video, numbers = places[name.parent]
        yield video, numbers[name.name]


def _folder_of(
    folder: PurePosixPath, files: list[str], task: Task, videos: VideoFolder, path: Location
) -> tuple[str, dict[str, int]]:
    """The folder of frames that holds these files, and the number of each of its frames."""
    by_name = next(filter(None, map(videos.matches, (str(folder), *task.names))), videos.names)
    fitting = {}
    for video in (video for video in by_name if (videos.root / video).is_dir()):
        numbers = {name: frame for frame, name in enumerate(frame_names(videos.root / video))}
        if numbers.keys() >= set(files):
            fitting[video] = numbers
    where = f"{path}, image {folder / files[0]}"
    if len(fitting) > 1:
        raise UserError(f"{where}: {ambiguous('its folder', list(fitting))}")
    if not fitting:
        raise UserError(f"{where}: no folder of frames in {videos.root} holds all the images of that folder.")
    return next(iter(fitting.items()))
