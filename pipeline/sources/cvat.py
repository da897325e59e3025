"""CVAT's XML, "for video" and "for images", of a job, a task or a project; also still in its zip."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.media.frame_folder import frame_names, is_picture
from objectplay.pipeline.sampling import geometry
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.exports import Numbered, frame_number, named, number, read_each, sized
from objectplay.pipeline.sources.video_folder import VideoFolder, ambiguous
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo

NAME, CREDIT = "CVAT", ""
OUTLINES = ("box", "polygon", "ellipse", "mask")
OTHER_SHAPES = ("points", "polyline", "skeleton", "cuboid")


class Task(NamedTuple):
    names: tuple[str, ...]  # that its video may have, the likeliest first
    size: tuple[float, ...]  # of its frames; empty if it is not stated
    offset: int  # of its frame numbers within a project


@dataclass
class CvatAnnotation(Annotation):
    size: tuple[float, ...] = ()

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        if self.size and self.size != (info.width, info.height):
            problems.append(
                f"{self.where}: drawn on frames of {self.size[0]:g} × {self.size[1]:g}, but {self.video} is "
                f"{info.width} × {info.height} when upright. Is it the right video?"
            )
            return Annotation.to_track(replace(self, rows=[]), info, problems, dropped)
        return super().to_track(info, problems, dropped)


def recognises(path: Location) -> bool:
    return path.suffix.lower() in (".xml", ".zip")


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    return read_each(paths, partial(_read_file, videos), problems)


def _read_file(videos: VideoFolder, path: Location) -> list[Annotation]:
    try:
        with path.open("rb") as file:
            is_zip = path.suffix.lower() == ".zip"
            root = fromstring(zipfile.Path(file, "annotations.xml").read_bytes() if is_zip else file.read())
    except (ParseError, zipfile.BadZipFile, FileNotFoundError, KeyError) as error:
        raise UserError(f"{path} is not a whole CVAT export ({error}). Export it again.") from None
    if root.tag != "annotations":
        raise UserError(f"{path} is not a CVAT export: it starts with <{root.tag}>, not <annotations>.")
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
        names = (
            root.findtext("meta/source"),
            root.findtext("meta/*/source"),
            root.findtext("meta/task/name"),
        )
        size = next(root.iterfind("meta//original_size"), None)
        return {
            "": Task((*filter(None, names), path.stem, path.absolute().parent.name), _size(size, path), 0)
        }
    tasks, ends = {}, Counter[str]()
    for task in sorted(listed, key=lambda task: number(task.findtext("id"), "a task's id", str(path))):
        task_id, subset = task.findtext("id", ""), task.findtext("subset", "")
        where = f"{path}, task {task_id}"
        own_names = (task.findtext("source", ""), task.findtext("name", ""))
        tasks[task_id] = Task(own_names, _size(task.find("original_size"), path), ends[subset])
        step = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter", ""))
        start, count = (int(number(task.findtext(key), key, where)) for key in ("start_frame", "size"))
        ends[subset] += start + count * (int(step[1]) if step else 1)
    return tasks


def _size(element: Element | None, path: Location) -> tuple[float, ...]:
    if element is None:
        return ()
    return tuple(number(element.findtext(s), s, f"{path}, original_size") for s in ("width", "height"))


def _read_tracks(
    elements: list[Element], task: Task, videos: VideoFolder, path: Location
) -> list[Annotation]:
    tracks: list[Numbered] = []
    for track in elements:
        rows = []
        for shape in (shape for shape in track if shape.tag in OUTLINES):
            where = f"{path}, track {track.get('id')}, frame {shape.get('frame')}"
            frame = frame_number(shape.get("frame"), where, first=task.offset)
            rows.append(Row(where, _box(shape, where), frame, source=_source(shape, track)))
        if any(row.box for row in rows):
            tracks.append(Numbered(track.get("id", str(len(tracks))), track.get("label", ""), rows))
    if not tracks:
        return []
    return named(videos, videos.find(str(path), *task.names), tracks, partial(CvatAnnotation, size=task.size))


def _read_images(images: list[Element], task: Task, videos: VideoFolder, path: Location) -> list[Annotation]:
    """Such an export has no tracks, so an object is known by its label, and by its group if it has one."""
    by_video = defaultdict(list)
    for image, (video, frame) in zip(images, _frames(images, task, videos, path), strict=True):
        by_video[video].append((frame, image))
    found = []
    for video, frames in by_video.items():
        size: tuple[float, ...] = ()
        objects: dict[tuple[str, str], dict[int, Row]] = defaultdict(dict)
        for frame, image in sorted(frames, key=lambda pair: pair[0]):
            where = f"{path}, image {image.get('name')}"
            own = tuple(number(image.get(side), side, where) for side in ("width", "height"))
            size = size or own  # later frames are scaled to the first one's size
            for shape in (shape for shape in image if shape.tag in OUTLINES and shape.get("label")):
                identity = shape.findtext("attribute[@name='track_id']") or shape.get("group_id", "")
                if frame in (rows := objects[shape.get("label", ""), identity]):
                    raise UserError(
                        f"{where}: two shapes are labelled {shape.get('label')}, and nothing says which "
                        "object each is. Export as 'CVAT for video', or give each object its own group."
                    )
                box = _box(shape, where)
                box = box and np.multiply(box, np.tile(np.divide(size, own), 2)).tolist()
                rows[frame] = Row(where, box, frame, source=_source(shape, shape))
        # An image without the object's box does not show it, though no one has said that it is hidden.
        absent = {
            frame: Row(f"{path}, image {i.get('name')}", None, frame, source="interpolated")
            for frame, i in frames
        }
        tracks = [
            Numbered(identity or "0", label, [*rows.values(), *(absent[f] for f in absent if f not in rows)])
            for (label, identity), rows in objects.items()
        ]
        found += named(videos, video, tracks, partial(CvatAnnotation, size=size))
    return found


def _frames(
    images: list[Element], task: Task, videos: VideoFolder, path: Location
) -> Iterator[tuple[str, int]]:
    """Each image's video and frame. CVAT calls a video's frames frame_000000 and so on."""
    names = [PurePosixPath(image.get("name", "").replace("\\", "/")) for image in images]
    if task.size or not any(is_picture(name.name) for name in names):
        video = videos.find(str(path), *task.names)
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


def _source(shape: Element, owner: Element) -> str:
    if owner.get("source") == "auto":
        return "tracked"
    return "interpolated" if shape.get("keyframe") == "0" and shape.get("outside") != "1" else "annotated"


def _box(shape: Element, where: str) -> Box | None:
    if shape.get("outside") == "1":  # it still has coordinates
        return None

    def values(*names: str) -> list[float]:
        return [number(shape.get(name), name, where) for name in names]

    if shape.tag == "mask":
        return sized(values("left", "top", "width", "height"), where)
    if shape.tag == "polygon":
        points = [point.partition(",")[::2] for point in shape.get("points", "").split(";")]
        return sized(
            geometry.around(np.array([[number(v, "a point", where) for v in p] for p in points])), where
        )
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        left, top, right, bottom = x - across, y - down, x + across, y + down
    else:
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
    degrees = number(shape.get("rotation", 0), "rotation", where)
    box = sized([left, top, right - left, bottom - top], where)
    return geometry.around_rotated(box, degrees, ((left + right) / 2, (top + bottom) / 2))
