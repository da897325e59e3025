"""The scan stage: read the box files, inspect their videos, and report every problem at once."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from objectplay.core.console import say
from objectplay.core.errors import NoVideos, UserError, refuse_if_any, suggest
from objectplay.core.files import signature, write_text
from objectplay.core.parallel import map_in_threads
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.media.inspect import inspect_video
from objectplay.pipeline.settings import Inputs
from objectplay.pipeline.sources import frame_size, read_annotations
from objectplay.pipeline.sources.annotation import Annotation
from objectplay.pipeline.track import Track
from objectplay.pipeline.video import VideoInfo

MAX_ROWS_LISTED = 100
BAD_VIDEO_REMEDY = "Restore each missing or damaged video, or leave it out with the profile's `exclude`."


def scan(inputs: Inputs, out: Path, *, cache: Path, workers: int) -> None:
    """Write the manifest to `out`. What is learnt of a video stays in `cache`, so it is read only once."""
    videos = inputs.videos
    if not videos.is_dir():
        raise NoVideos(f"{videos}: no such video folder. Correct the path, or attach its disk.")
    if not any(videos.iterdir()):
        raise NoVideos(f"{videos} is empty. Correct the path, or attach its disk.")
    problems: list[str] = []
    source, every = read_annotations(inputs.boxes, videos, problems)
    excluded = _excluded({one.video for one in every}, inputs.exclude)
    annotations = [one for one in every if one.video not in excluded]
    if annotations and not problems and not any((videos / one.video).exists() for one in annotations):
        raise NoVideos(
            f"{videos} holds none of the {len({one.video for one in annotations}):,} videos, such as "
            f"{annotations[0].video}. Correct the path, or attach its disk."
        )
    bad_videos: list[str] = []
    infos = _inspect_all(videos, annotations, cache / "videos.jsonl", workers, bad_videos)
    dropped = Counter(after_end=0, collapsed_at_end=0)
    tracks = [one.to_track(infos[one.video], problems, dropped) for one in annotations if one.video in infos]
    problems[:0] = frame_size.misfits(tracks, infos)  # first, as it explains the boxes that lie outside
    if len(problems) > MAX_ROWS_LISTED:
        problems[MAX_ROWS_LISTED:] = [f"And {len(problems) - MAX_ROWS_LISTED:,} more in the box files."]
    refuse_if_any(problems + bad_videos, BAD_VIDEO_REMEDY if bad_videos else "")
    if not tracks:
        raise UserError(f"{', '.join(map(str, inputs.boxes))}: no row names a video that is not excluded.")
    Manifest(
        videos=dict(sorted(infos.items())),
        tracks=tracks,
        source=source.NAME,
        credit=source.CREDIT or inputs.credit,
        exclude=inputs.exclude,
        excluded=sorted(excluded),
        excluded_objects={one.object: one.class_name for one in every if one.video in excluded},
        dropped=dict(dropped),
    ).save(out)


def scan_one(videos: Path, box_files: Sequence[Path], name: str) -> tuple[str, VideoInfo, list[Track]]:
    """The full name, the facts and the tracks of one video, which is named by its path or the end of it."""
    problems: list[str] = []
    _, annotations = read_annotations(box_files, videos, problems)
    refuse_if_any(problems)
    names = list(dict.fromkeys(one.video for one in annotations))
    found = [name] if name in names else [n for n in names if f"/{videos / n}".endswith(f"/{name}")]
    if len(found) != 1:
        hint = f"It could be {' or '.join(found[:3])}." if found else suggest(name, names)
        hint = hint or "Give its box file with --boxes."
        raise UserError(f"{name} does not name one video of the box files. {hint}")
    info = inspect_video(videos / found[0])
    tracks = [one.to_track(info, problems, Counter()) for one in annotations if one.video == found[0]]
    refuse_if_any(problems)
    return found[0], info, tracks


def _excluded(names: set[str], patterns: Sequence[str]) -> set[str]:
    excluded: set[str] = set()
    for pattern in dict.fromkeys(patterns):
        matched = {name for name in names if _matches(name, pattern)}
        if not matched:
            say(f"exclude: {pattern} matches no video.")
        excluded |= matched
    return excluded


def _matches(name: str, pattern: str) -> bool:
    """A pattern leaves out the videos that it matches, and those in a folder that it matches."""
    name, pattern = (unicodedata.normalize("NFC", text) for text in (name, pattern))
    pattern = str(PurePosixPath(pattern.replace("\\", "/")))
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


def _inspect_all(
    videos: Path, annotations: Sequence[Annotation], cache: Path, workers: int, problems: list[str]
) -> dict[str, VideoInfo]:
    signatures = {}
    for name, one in {one.video: one for one in annotations}.items():
        try:
            signatures[name] = signature(videos / name)
        except (FileNotFoundError, NotADirectoryError):
            problems.append(f"{videos / name}: no such video (named in {one.rows[0].where}).")

    infos, still_true = {}, []
    lines = cache.read_text().splitlines(keepends=True) if cache.exists() else []
    for line in lines:
        with suppress(ValueError):  # a kill may have cut the last line short
            name, known_signature, stored = json.loads(line)
            if signatures.get(name) == known_signature:
                infos[name] = VideoInfo.from_json(stored)
                still_true.append(line.rstrip() + "\n")
    if still_true != lines:
        write_text(cache, "".join(still_true))

    new = [name for name in signatures if name not in infos]
    with cache.open("a", buffering=1) as log:
        for name, found in map_in_threads(
            lambda name: inspect_video(videos / name), new, title="scan", workers=workers, problems=problems
        ):
            infos[name] = found
            log.write(json.dumps([name, signatures[name], vars(found)]) + "\n")
    return infos
