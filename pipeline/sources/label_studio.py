"""Label Studio's JSON and JSON-MIN, with `videorectangle` regions."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from objectplay.core.errors import UserError
from objectplay.core.locations import Location
from objectplay.pipeline.sampling.clock import nearest_frames
from objectplay.pipeline.sampling.geometry import around_rotated
from objectplay.pipeline.sources.annotation import Annotation, Row
from objectplay.pipeline.sources.exports import Numbered, frame_number, named, number, read_each, sized
from objectplay.pipeline.sources.video_folder import VideoFolder, stem
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

NAME, CREDIT = "Label Studio", ""
DEFAULT_RATE = 24  # of the labelling set-up, which counts frames at its own rate and not the video's
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


@dataclass
class LabelStudioAnnotation(Annotation):
    """Its rows are keyframes, in per cent of the frame, until they become a track."""

    rotations: list[float] = field(default_factory=list)  # clockwise about each box's top left corner
    continues: list[bool] = field(default_factory=list)  # whether the object stays after each keyframe
    duration_seconds: float = 0  # of the video that was labelled, if it is stated

    def to_track(self, info: VideoInfo, problems: list[str], dropped: Counter[str]) -> Track:
        seconds = info.seconds()
        length = seconds[-1] * len(seconds) / max(1, len(seconds) - 1)
        if self.duration_seconds and abs(self.duration_seconds - length) > max(1, 0.02 * length):
            problems.append(
                f"{self.where}: drawn on a video of {self.duration_seconds:.1f} s, but {self.video} has "
                f"{length:.1f} s. Is it the right video?"
            )
        scale = np.tile([info.width, info.height], 2) / 100
        placed: dict[int, Row] = {}
        after_end = []
        for row, rotation, continues in zip(self.rows, self.rotations, self.continues, strict=True):
            box = np.multiply(row.box or [], scale).round(6).tolist()
            row = row._replace(box=around_rotated(box, rotation, (box[0], box[1])))
            if (row.seconds or 0) > length:
                after_end.append(row)
                continue
            frame = int(nearest_frames(seconds, np.array((row.seconds or 0) - 1e-9)))
            placed[frame] = row._replace(frame=frame, seconds=None)  # of several on one frame, the last
            if continues and row.where == self.rows[-1].where:  # Label Studio then shows it to the end
                last = len(seconds) - 1
                placed.setdefault(last, Row(row.where, row.box, last, source="interpolated"))
            elif not continues and frame + 1 < len(seconds):
                placed[frame + 1] = Row(row.where, None, frame + 1)
        return Annotation.to_track(
            replace(self, rows=[*placed.values(), *after_end]), info, problems, dropped
        )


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
    tracks: list[Numbered] = []
    extras: list[dict[str, Any]] = []
    for place, region in enumerate(regions, start=1):
        keyframes = sorted(region["sequence"], key=lambda key: number(key.get("frame"), "a frame", where))
        rate, rows = _rate(keyframes, region, where), []
        for key in keyframes:
            at = f"{where}, region {place}, frame {key['frame']}"
            box = sized([number(key.get(name), name, at) for name in ("x", "y", "width", "height")], at)
            source = "interpolated" if key.get("auto") else "annotated"
            rows.append(Row(at, box, seconds=frame_number(key["frame"], at, first=1) / rate, source=source))
        tracks.append(Numbered(str(place), str(next(iter(region.get("labels") or []), "")), rows))
        extras.append(
            {
                "rotations": [number(key.get("rotation") or 0, "rotation", where) for key in keyframes],
                "continues": [bool(key.get("enabled", True)) for key in keyframes],
                "duration_seconds": number(region.get("duration") or 0, "duration", where),
            }
        )
    video = videos.find(where, *_video_names(task, where))
    annotations = named(videos, video, tracks, LabelStudioAnnotation)
    return [replace(annotation, **extra) for annotation, extra in zip(annotations, extras, strict=True)]


def _regions(task: dict[str, Any], where: str) -> list[dict[str, Any]]:
    if "data" not in task:  # JSON-MIN
        lists = (value for value in task.values() if isinstance(value, list))
        return [item for items in lists for item in items if isinstance(item, dict) and "sequence" in item]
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


def _rate(keyframes: list[dict[str, Any]], region: dict[str, Any], where: str) -> float:
    """A keyframe's time is its number over the rate. The last one's suffers least from rounding."""
    for frames, seconds in (
        (keyframes[-1]["frame"], keyframes[-1].get("time")),
        (region.get("framesCount"), region.get("duration")),
    ):
        if frames and seconds:
            rate = number(frames, "the frame", where) / number(seconds, "the time", where)
            if rate <= 0:
                raise UserError(f"{where}: frame {frames} cannot be at {seconds} s.")
            return rate
    return DEFAULT_RATE


def _video_names(task: dict[str, Any], where: str) -> Iterator[str]:
    """The task's link as a path, and then its file's name without the prefix that an upload gets."""
    data = task.get("data", task)
    links = [value for value in data.values() if isinstance(value, str)]
    for link in [data["video"]] if isinstance(data.get("video"), str) else links:
        url = urlsplit(link) if "://" in link or link.startswith("/data/") else None
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0] if url else link
        if stem(path) != path or link == data.get("video"):
            yield f"/{path}" if "/" in path else path
            yield _UPLOAD_PREFIX.sub("", path.rpartition("/")[2])
            return
    raise UserError(f"{where}: its data names no video.")
