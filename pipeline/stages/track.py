"""The track stage: complete each track with the model's boxes."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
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
from objectplay.pipeline.tracking.candidates import choice_by_others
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
    if not videos.is_dir():
        raise NoVideos(f"{videos}: no such video folder. Correct the path, or attach its disk.")
    follow_each = partial(_follow_each, videos, manifest, _SharedModel(open_model, uuid4().hex), cache, pool)
    tracks = manifest.tracks
    try:
        results = follow_each([(track, given_boxes(track)) for track in tracks], always_say=True)
        changed = _changed_by_other_videos(tracks, results)
        again = follow_each([(tracks[place], dict([start])) for place, start in changed.items()])
    finally:
        _opened.clear()
    for (place, start), new in zip(changed.items(), again, strict=True):
        old = results[place]
        seen = [(frame, box) for frame, box in zip(old.frames, old.boxes, strict=True) if box]
        first_choice = seen[len(seen) // 2 :][:1]  # it stays on offer
        results[place] = replace(new, candidates=first_choice + [c for c in old.candidates if c != start])
    return results


def _changed_by_other_videos(tracks: list[Track], results: list[Followed]) -> dict[int, tuple[int, Box]]:
    """By their places, the tracks with a candidate that is what the object's undoubted videos show."""
    undoubted = defaultdict[str, list[list[float]]](list)
    for track, one in zip(tracks, results, strict=True):
        undoubted[track.object] += [] if one.candidates else one.features
    return {
        place: one.candidates[choice - 1]
        for place, one in enumerate(results)
        if one.candidates and (choice := choice_by_others(one.features, undoubted[tracks[place].object]))
    }


def _follow_each(
    videos: Location,
    manifest: Manifest,
    model: _SharedModel,
    cache: Cache,
    pool: Pool,
    starts: list[tuple[Track, dict[int, Box]]],
    *,
    always_say: bool = False,
) -> list[Followed]:
    """Follow each track from the boxes beside it."""
    results: list[Followed | str] = []
    wanted: dict[str, tuple[str, dict[int, Box]]] = {}
    for track, given in starts:
        video = manifest.videos[track.video]
        frames = frames_to_track(video, given)
        if is_dropped(track, video) or len(given) == len(frames):
            results.append(Followed(frames, [None] * len(frames)))
        else:
            results.append(
                key := digest(manifest.tracker_weights or manifest.tracker, video.cache_key, given)
            )
            wanted.setdefault(key, (track.video, given))
    files = cache.find(wanted)
    todo = [(key, name, given) for key, (name, given) in wanted.items() if key not in files]
    # The longest first, so that no core is left alone with one at the end.
    todo.sort(key=lambda item: -manifest.videos[item[1]].seconds()[-1])
    if todo or always_say:
        say(f"Tracking {len({name for _, name, _ in todo})} of {len(manifest.videos)} videos.")
    threads = pool.threads_for(min(len(todo), MAX_AT_ONCE))
    calls = {key: (videos / name, manifest.videos[name], given, model, threads) for key, name, given in todo}
    files |= cache.make(follow_video, calls, pool.at_most(MAX_AT_ONCE), "track")
    return [Followed(**read_json(files[result])) if isinstance(result, str) else result for result in results]


def follow_video(
    out: Path, path: Location, video: VideoInfo, given: dict[int, Box], shared: _SharedModel, threads: int
) -> None:
    """The job for one track: write what the model saw."""
    cv2.setNumThreads(1)
    model = shared.get()
    model.use_threads(threads)
    out.write_text(json.dumps(vars(follow(model, path, video, given, out.parent))))
