"""The manifest: all that later stages know of the videos and their tracks, whatever the source."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from objectplay.core.files import read_json, write_text
from objectplay.pipeline.settings import Task
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo


@dataclass
class Manifest:
    videos: dict[str, VideoInfo]  # by their paths within the video folder
    tracks: list[Track]  # ordered by video and object
    source: str  # the format of the box files
    credit: str
    exclude: list[str]  # the patterns, as they were typed
    excluded: list[str]  # the videos that they match
    excluded_objects: dict[str, str]  # the objects in those videos, with their classes
    dropped: dict[str, int]  # the number of boxes, by reason
    tracker: str  # the model that is to complete the tracks, if any
    tracker_weights: list[str]  # the fingerprints of its files, if it is a folder
    task: Task = "classes"
    unused_fixes: list[Track] = field(default_factory=list)  # of excluded or deleted videos, for the page

    def save(self, path: Path) -> None:
        save_json(self, path)

    @staticmethod
    def load(path: Path, completed: Path | None = None) -> "Manifest":
        """`completed` is what the track stage wrote. Its tracks take the place of the scanned ones."""
        stored = read_json(path)
        if completed and stored["tracker"]:
            stored["tracks"] = read_json(completed)["completed"]
        stored["videos"] = {name: VideoInfo.from_json(info) for name, info in stored["videos"].items()}
        for name in ("tracks", "unused_fixes"):
            stored[name] = list(map(Track.from_json, stored[name]))
        return Manifest(**stored)


def save_json(value: object, path: Path) -> None:
    write_text(path, json.dumps(value, default=vars, separators=(",", ":")))
