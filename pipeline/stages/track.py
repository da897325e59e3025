"""The track stage: complete each track with the model's boxes."""

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import cv2

from objectplay.core.cache import Cache
from objectplay.core.console import say
from objectplay.core.errors import Fatal, NoVideos, UserError
from objectplay.core.files import digest, read_json
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.track import Box, Track
from objectplay.pipeline.tracking.completion import given_boxes, is_dropped
from objectplay.pipeline.tracking.follow import Followed, follow, frames_to_track
from objectplay.pipeline.video import VideoInfo

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

# Videos at once. One for each core is fastest, until their Python code starts to wait for the interpreter.
MAX_AT_ONCE = 4

_opened: dict[str, "Model"] = {}
_opening = threading.Lock()


class _SharedModel(NamedTuple):
    """Each process opens it once for a command, at its first video."""

    open: Callable[[], "Model"]
    command: str

    def get(self) -> "Model":
        with _opening:
            if self.command not in _opened:
                _opened.clear()
                try:
                    _opened[self.command] = self.open()
                except UserError as error:
                    raise Fatal(error) from None
            return _opened[self.command]


def follow_all(
    videos: Location, manifest: Manifest, open_model: Callable[[], "Model"], *, cache: Cache, pool: Pool
) -> list[Followed]:
    """What the model sees of each track. It is kept in `cache` by the video's content and the given boxes."""
    tracker = manifest.tracker_weights or manifest.tracker
    results: list[Followed | str] = []
    tracks: dict[str, Track] = {}
    for track in manifest.tracks:
        video, given = manifest.videos[track.video], given_boxes(track)
        frames = frames_to_track(video, given)
        # An object's recogniser needs its outlines, which the tracks of objectplay 0.2.0 lack.
        needs = ["outlines"] * (manifest.task == "objects")
        if is_dropped(track, video) or len(given) == len(frames):
            results.append(Followed(frames, [None] * len(frames), []))
        else:
            results.append(key := digest(tracker, video.cache_key, given, *needs))
            tracks.setdefault(key, track)
    files = cache.find(tracks)
    todo = [(key, track, manifest.videos[track.video]) for key, track in tracks.items() if key not in files]
    # The longest first, so that no core is left alone with one at the end.
    todo.sort(key=lambda item: -item[2].seconds()[-1])
    say(f"Tracking {len({track.video for _, track, _ in todo})} of {len(manifest.videos)} videos.")
    if not videos.is_dir():
        raise NoVideos(f"{videos}: no such video folder. Correct the path, or attach its disk.")
    model, threads = _SharedModel(open_model, uuid4().hex), pool.threads_for(min(len(todo), MAX_AT_ONCE))
    calls = {
        key: (videos / track.video, video, given_boxes(track), model, threads) for key, track, video in todo
    }
    try:
        files |= cache.make(follow_video, calls, pool.at_most(MAX_AT_ONCE), "track")
    finally:
        _opened.clear()
    return [Followed(**read_json(files[result])) if isinstance(result, str) else result for result in results]


def follow_video(
    out: Path, path: Location, video: VideoInfo, given: dict[int, Box], shared: _SharedModel, threads: int
) -> None:
    """The job for one track: write what the model saw."""
    cv2.setNumThreads(1)
    model = shared.get()
    model.use_threads(threads)
    out.write_text(json.dumps(vars(follow(model, path, video, given, out.parent))))
