"""Label Studio's JSON and JSON-MIN, with `videorectangle` regions."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from objectplay.core.console import say
from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sampling import geometry
from objectplay.pipeline.sampling.clock import nearest_frames
from objectplay.pipeline.sources import exports
from objectplay.pipeline.sources.annotation import Annotation, Row, overlaps
from objectplay.pipeline.sources.exports import ExportedAnnotation, Numbered, frame_number, number, read_each
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.video import VideoInfo

NAME, CREDIT = "Label Studio", ""
DEFAULT_RATE = 24  # of the labelling set-up, which counts frames at its own rate and not the video's
LEAST_SIDE = 0.05  # in per cent: a pixel of a frame that is 2,000 wide
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class Keyframe(NamedTuple):
    row: Row  # at its time
    shape: list[float]  # a box in per cent of the frame, and its degrees clockwise about its first corner
    continues: bool  # whether the object stays after it


@dataclass
class LabelStudioAnnotation(ExportedAnnotation):
    """Its rows are its keyframes', in per cent of the frame, until they become a track."""

    keyframes: list[Keyframe] = field(default_factory=list)
    duration_seconds: float = 0  # of the video that was labelled, if it is stated

    @property
    def knows_frame_size(self) -> bool:
        return True

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        seconds = info.seconds()
        last = len(seconds) - 1
        length = seconds[-1] * len(seconds) / max(1, last)
        if self.duration_seconds and abs(self.duration_seconds - length) > max(1, 0.02 * length):
            problems.append(
                f"{self.where}: drawn on a video of {self.duration_seconds:.1f} s, but {self.video} has "
                f"{length:.1f} s. Is it the right video?"
            )
        placed: dict[int, Row] = {}
        after_end = []
        times = np.array([key.row.seconds for key in self.keyframes])
        frames = nearest_frames(seconds, times - 1e-9).tolist()
        for place, (key, frame) in enumerate(zip(self.keyframes, frames, strict=True)):
            row = key.row._replace(box=_shown(key.shape, info))
            if times[place] > length:
                after_end.append(row)
                continue
            placed[frame] = row._replace(frame=frame, seconds=None)  # of several on one frame, the last
            if not key.continues:
                placed |= {frame + 1: Row(row.where, None, frame + 1)} if frame < last else {}
            elif key is self.keyframes[-1]:  # Label Studio then shows it to the end
                placed.setdefault(last, Row(row.where, _visible(row.box, info), last, source="interpolated"))
            elif not (_is_plain(key.shape) and _is_plain(self.keyframes[place + 1].shape)):
                within = np.arange(frame + 1, frames[place + 1])
                shares = (seconds[within] - times[place]) / (times[place + 1] - times[place])
                shapes = geometry.between(key.shape, self.keyframes[place + 1].shape, shares)
                for one, shape in zip(within.tolist(), shapes, strict=True):
                    placed[one] = Row(
                        row.where, _visible(_shown(shape, info), info), one, source="interpolated"
                    )
        return ExportedAnnotation.to_track(
            replace(self, rows=[*placed.values(), *after_end]), info, problems, dropped
        )


def _is_plain(shape: list[float]) -> bool:
    """Between two such keyframes, the box that is shown moves in a line."""
    left, top, width, height, degrees = shape
    inside = min(left, top) >= 0 and max(left + width, top + height) <= 100
    return inside and min(width, height) >= LEAST_SIDE and not degrees % 360


def _shown(shape: list[float], info: VideoInfo) -> Box:
    """The box around it in pixels, clipped unless it lies wholly outside."""
    left, top, width, height = (np.tile([info.width, info.height], 2) / 100 * shape[:4]).round(6).tolist()
    has_area = min(map(abs, shape[2:4])) >= LEAST_SIDE
    box = geometry.around_rotated([left, top, width * has_area, height], shape[4], (left, top))
    return geometry.clip(np.array([box]), info.width, info.height)[0].tolist() if _visible(box, info) else box


def _visible(box: Box | None, info: VideoInfo) -> Box | None:
    return box if box and exports.has_area(box) and overlaps(box, info.width, info.height) else None


def recognises(path: Location) -> bool:
    return path.suffix.lower() == ".json"


def read(paths: Sequence[Location], videos: VideoFolder, problems: list[str]) -> list[Annotation]:
    return read_each(paths, partial(_read_file, videos), problems)


def _read_file(videos: VideoFolder, path: Location) -> list[Annotation]:
    try:
        tasks = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not whole JSON ({error}). Export it again.") from None
    found: dict[str, list[Annotation]] = {}
    for place, task in enumerate(tasks if isinstance(tasks, list) else [tasks], start=1):
        where = f"{path}, task {task.get('id', place) if isinstance(task, dict) else place}"
        try:
            of_task = _read_task(task, videos, where)
        except (AttributeError, KeyError, TypeError):
            raise UserError(f"{where}: is not a task as Label Studio exports one in JSON.") from None
        if of_task and found.setdefault(of_task[0].video, of_task) is not of_task:
            other = found[of_task[0].video][0]
            raise UserError(f"{where}: {other.video} is also labelled in {other.where}. Keep one.")
    return [annotation for of_video in found.values() for annotation in of_video]


def _read_task(task: dict[str, Any], videos: VideoFolder, where: str) -> list[Annotation]:
    regions = [region for region in _regions(task, where) if region["sequence"]]
    if not regions:
        return []
    tracks, extras = [], {}
    for place, region in enumerate(regions, start=1):
        keyframes = _keyframes(region, f"{where}, region {place}")
        label = str(next(iter(region.get("labels") or []), ""))
        unseen = _stays_outside(keyframes)
        rows = [key.row._replace(box=[0] * 4) if unseen else key.row for key in keyframes]
        tracks.append(Numbered(str(place), label, rows))
        extras[keyframes[0].row.where] = keyframes, number(region.get("duration") or 0, "duration", where)
    found = exports.drawn(videos, _video_of(task, videos, where), tracks, LabelStudioAnnotation)
    for one in found:
        one.keyframes, one.duration_seconds = extras[one.where]
    return [*found]


def _stays_outside(keyframes: list[Keyframe]) -> bool:
    """Whether it is never turned, and always beyond the same edge."""
    shapes = np.array([key.shape for key in keyframes])
    ends = np.vstack([shapes[:, :2], shapes[:, :2] + shapes[:, 2:4]])
    return not shapes[:, 4].any() and bool(((ends.min(axis=0) >= 100) | (ends.max(axis=0) <= 0)).any())


def _keyframes(region: dict[str, Any], where: str) -> list[Keyframe]:
    def frame_of(key: dict[str, Any]) -> float:
        return number(key.get("frame"), "a frame", where)

    ordered = sorted(region["sequence"], key=frame_of)
    rate, keyframes = _rate(ordered, region, where), []
    # Of several on one frame, Label Studio shows the first, and the last says whether it goes on.
    for key, *others in (list(alike) for _, alike in groupby(ordered, frame_of)):
        at = f"{where}, frame {key['frame']}"
        shape = [number(key.get(name), name, at) for name in ("x", "y", "width", "height")]
        box = [*shape[:2], *(abs(side) * (abs(side) >= LEAST_SIDE) for side in shape[2:])]
        source = "interpolated" if key.get("auto") else "annotated"
        row = Row(at, box, seconds=frame_number(key["frame"], at, first=1) / rate, source=source)
        shape.append(number(key.get("rotation") or 0, "rotation", at))
        keyframes.append(Keyframe(row, shape, bool([key, *others][-1].get("enabled", True))))
    return keyframes


def _regions(task: dict[str, Any], where: str) -> list[dict[str, Any]]:
    if "data" not in task:
        return _regions_of_json_min(task)
    done = [one for one in task.get("annotations", []) if one["result"] and not one.get("was_cancelled")]
    done = [one for one in done if one.get("ground_truth")] or done
    if len(done) > 1:
        raise UserError(f"{where}: has {len(done)} annotations. Keep one, or mark one as ground truth.")
    results = [result for one in done for result in one["result"]]
    # Some releases put a region's label in a result of its own, with the region's id.
    labels = {r.get("id"): r["value"]["labels"] for r in results if r.get("type") == "labels"}
    return [
        {"labels": labels.get(r.get("id"))} | r["value"] for r in results if r.get("type") == "videorectangle"
    ]


def _regions_of_json_min(task: dict[str, Any]) -> list[dict[str, Any]]:
    """It has no ids, and repeats a region's keyframes under each tag that says something of the region."""
    regions: dict[tuple[str, int], dict[str, Any]] = {}
    for items in (value for value in task.values() if isinstance(value, list)):
        copies = Counter[str]()
        for item in (item for item in items if isinstance(item, dict) and "sequence" in item):
            if not any("vertices" in key for key in item["sequence"]):  # a `videovector`
                copies[keyframes := json.dumps(item["sequence"], sort_keys=True)] += 1
                region = regions.setdefault((keyframes, copies[keyframes]), item)
                region["labels"] = region.get("labels") or item.get("labels")
    return list(regions.values())


def _rate(keyframes: list[dict[str, Any]], region: dict[str, Any], where: str) -> float:
    """The editor gives a keyframe its number over the rate as `time`. A model's backend may give any time."""
    timed = [
        (number(key["frame"], "the frame", where), number(key["time"], "the time", where))
        for key in keyframes
        if key.get("time") is not None
    ]
    for frame, seconds in (pair for pair in timed if pair[1] < 0):
        raise UserError(f"{where}: frame {frame:g} cannot be at {seconds:g} s.")
    rates = [frame / seconds for frame, seconds in timed if frame > 0 and seconds]
    # The last one's suffers least from rounding.
    if rates and all(abs(seconds * rates[-1] - frame) < 0.5 for frame, seconds in timed):
        return rates[-1]
    count, duration = (number(region.get(name) or 0, name, where) for name in ("framesCount", "duration"))
    if count > 0 and duration > 0:  # the count is rounded to a whole frame
        return next((rate for rate in rates if abs(rate * duration - count) < 1), count / duration)
    if slopes := [(b[0] - a[0]) / (b[1] - a[1]) for a, b in pairwise(timed) if b[0] > a[0] and b[1] > a[1]]:
        return float(np.median(slopes))
    say(f"{where}: does not state the rate of its frames. Label Studio's default, {DEFAULT_RATE}, is used.")
    return DEFAULT_RATE


def _video_of(task: dict[str, Any], videos: VideoFolder, where: str) -> str:
    """By the task's link as a path, or else by its file's name without what an upload does to it."""
    data = task.get("data", task)
    links = [value for value in data.values() if isinstance(value, str)]
    for link in [data["video"]] if isinstance(data.get("video"), str) else links:
        url = urlsplit(link) if "://" in link or link.startswith("/data/") else None
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0] if url else link
        if stem(path) != path or link == data.get("video"):
            name = _UPLOAD_PREFIX.sub("", path.rpartition("/")[2])
            return videos.find(where, f"/{path.lstrip('/')}" if "/" in path else path, altered=name)
    raise UserError(f"{where}: its data names no video.")
