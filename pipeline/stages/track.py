"""The track stage: complete each track with the model's boxes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from objectplay.core.console import say
from objectplay.core.errors import NoVideos, UserError, refuse_if_any
from objectplay.core.files import digest, read_json, write_json
from objectplay.core.parallel import map_in_threads
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.track import Track
from objectplay.pipeline.tracking.completion import given_boxes, is_dropped
from objectplay.pipeline.tracking.follow import Followed, follow, frames_to_track

if TYPE_CHECKING:
    from objectplay.pipeline.tracking.model import Model

# Videos at once. One for each core is fastest, until their Python code starts to wait for the interpreter.
MAX_AT_ONCE = 4


def follow_all(
    videos: Path, manifest: Manifest, open_model: Callable[[], "Model"], *, cache: Path, workers: int
) -> list[Followed]:
    """What the model sees of each track. It is kept in `cache` by the video's content and the given boxes."""
    tracker = manifest.tracker_weights or manifest.tracker
    results: list[Followed | Path] = []
    todo: dict[Path, Track] = {}
    for track in manifest.tracks:
        video, given = manifest.videos[track.video], given_boxes(track)
        frames = frames_to_track(video, given)
        if is_dropped(track, video) or len(given) == len(frames):
            results.append(Followed(frames, [None] * len(frames), []))
            continue
        results.append(file := cache / f"{digest(tracker, vars(video), given)}.json")
        if not _read(file):
            todo.setdefault(file, track)
    say(f"Tracking {len({track.video for track in todo.values()})} of {len(manifest.videos)} videos.")
    if not videos.is_dir():
        raise NoVideos(f"{videos}: no such video folder. Correct the path, or attach its disk.")
    if todo:
        _follow_each(videos, manifest, todo, open_model(), cache, workers)
    return [Followed(**read_json(result)) if isinstance(result, Path) else result for result in results]


def _follow_each(
    videos: Path, manifest: Manifest, todo: dict[Path, Track], model: "Model", scratch: Path, workers: int
) -> None:
    at_once = min(workers, len(todo), MAX_AT_ONCE)
    cv2.setNumThreads(1)

    def job(file: Path) -> None:
        track = todo[file]
        model.use_threads(workers // at_once)
        followed = follow(
            model, videos / track.video, manifest.videos[track.video], given_boxes(track), scratch
        )
        write_json(file, vars(followed))

    # The longest first, so that no core is left alone with one at the end.
    files = sorted(todo, key=lambda file: -manifest.videos[todo[file].video].seconds()[-1])
    problems: list[str] = []
    list(map_in_threads(job, files, title="track", workers=at_once, problems=problems))
    refuse_if_any(problems, "Restore each such video, or leave it out with the profile's `exclude`.")


def _read(file: Path) -> Followed | None:
    with suppress(FileNotFoundError, UserError):  # a damaged one is made again
        return Followed(**read_json(file))
    return None
