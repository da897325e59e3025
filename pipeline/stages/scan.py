"""The scan stage: read the box files, inspect their videos, and report every problem at once."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from objectplay.core.cache import unless_unchanged
from objectplay.core.errors import NoVideos, UserError, refuse_if_any, suggest
from objectplay.core.files import fingerprint
from objectplay.core.locations import Location, listed
from objectplay.core.parallel import BAD_VIDEO_REMEDY, Pool
from objectplay.pipeline.manifest import Manifest
from objectplay.pipeline.media.frame_folder import (
    DEFAULT_RATE,
    fetched_video,
    inspect_folder,
    rate_of,
    video_signature,
)
from objectplay.pipeline.media.inspect import inspect_video
from objectplay.pipeline.settings import Inputs, Task
from objectplay.pipeline.sources import frame_size
from objectplay.pipeline.sources.annotation import Annotation, central_square, to_tracks
from objectplay.pipeline.sources.listing import list_objects
from objectplay.pipeline.sources.video_folder import VideoFolder
from objectplay.pipeline.video import VideoInfo

MAX_ROWS_LISTED = 100


def scan(inputs: Inputs, *, version: str, pool: Pool, only: str = "") -> Manifest:
    """What is learnt of a video is cached under this `version` of the code, so it is read only once.

    `only` names the one video to scan, by its path or the end of it.
    """
    root = listed(inputs.videos)
    remedy = "Correct the path, or attach its disk." if isinstance(root, Path) else "Correct the URL."
    if not root.is_dir():
        raise NoVideos(f"{root}: no such video folder. {remedy}")
    if not any(root.iterdir()):
        raise NoVideos(f"{root} is empty. {remedy}")
    problems: list[str] = []
    videos = VideoFolder(root, inputs.layout, inputs.task)
    listing = list_objects(inputs, videos, problems)
    annotations = _of_video(listing.annotations, root, only) if only and not problems else listing.annotations
    if annotations and not problems and not any((root / one.video).exists() for one in annotations):
        raise NoVideos(
            f"{root} holds none of the {len({one.video for one in annotations}):,} videos, such as "
            f"{annotations[0].video}. {remedy}"
        )
    bad_videos: list[str] = []
    key = [version, str(root.resolve())]
    infos = _inspect_all(root, inputs, annotations, key, pool, bad_videos)
    annotations = [one for one in annotations if one.video in infos]
    given, without = [one for one in annotations if one.rows], [one for one in annotations if not one.rows]
    if inputs.keyword == "masks":
        without = _from_masks(videos, {one.video: infos[one.video] for one in without}, key, pool, bad_videos)
    elif inputs.keyword == "whole":
        without = [central_square(one, infos[one.video]) for one in without]
    dropped = Counter(after_end=0, collapsed_at_end=0)
    tracks = to_tracks(given + without, infos, problems, dropped, later_wins=inputs.keyword == "auto")
    problems[:0] = frame_size.misfits(tracks, infos)  # first, as it explains the boxes that lie outside
    problems = list(dict.fromkeys(problems))
    if len(problems) > MAX_ROWS_LISTED:
        problems[MAX_ROWS_LISTED:] = [f"And {len(problems) - MAX_ROWS_LISTED:,} more in the box files."]
    refuse_if_any(problems + bad_videos, BAD_VIDEO_REMEDY if bad_videos else "")
    if not tracks:
        raise UserError(f"{', '.join(map(str, inputs.boxes))}: no row names a video that is not excluded.")
    tracker = inputs.tracker if inputs.keyword == "auto" else ""
    return Manifest(
        videos=dict(sorted(infos.items())),
        tracks=tracks,
        source=listing.source,
        credit=listing.credit,
        exclude=inputs.exclude,
        excluded=listing.excluded,
        excluded_objects=listing.excluded_objects,
        dropped=dict(dropped),
        tracker=tracker,
        tracker_weights=[
            fingerprint(path) for path in sorted(Path(tracker).glob("*.safetensors")) if tracker
        ],
        task=inputs.task,
        unused_fixes=[one.unchecked_track() for one in listing.unused_fixes],
    )


def _of_video(annotations: list[Annotation], root: Location, name: str) -> list[Annotation]:
    names = sorted({one.video for one in annotations})
    found = [name] if name in names else [n for n in names if f"/{root / n}".endswith(f"/{name}")]
    if len(found) != 1:
        hint = f"It could be {' or '.join(found[:3])}." if found else suggest(name, names)
        hint = hint or "Give its box file with --boxes."
        raise UserError(f"{name} does not name one video of the box files. {hint}")
    return [one for one in annotations if one.video == found[0]]


def _inspect_all(
    root: Location,
    inputs: Inputs,
    annotations: Sequence[Annotation],
    key: list[str],
    pool: Pool,
    problems: list[str],
) -> dict[str, VideoInfo]:
    signatures: dict[str, Any] = {}
    calls: dict[str, tuple[Any, ...]] = {}
    for name, one in sorted({one.video: one for one in annotations}.items()):
        try:
            signatures[name] = video_signature(path := root / name)
        except (FileNotFoundError, NotADirectoryError):
            problems.append(f"{path}: no such video (named in {one.where}).")
            continue
        if not path.is_dir():
            calls[name] = (path,)
            continue
        calls[name] = path, (rate := rate_of(path, inputs.frame_rate)), inputs.task
        signatures[name] += f" at {rate} fps for {inputs.task}"
    found = unless_unchanged(["videos", *key], inspect, calls, signatures, pool, "scan", problems)
    return {name: VideoInfo.from_json(stored) for name, stored in found.items()}


def inspect(video: Location, frame_rate: Fraction | None = None, task: Task = "classes") -> dict[str, Any]:
    """The job for one video. A folder with a `frame_rate` holds frames.

    One without holds photographs under the task `objects`, or if it mixes portrait and landscape.
    """
    with fetched_video(video) as path:
        if not path.is_dir():
            return vars(inspect_video(path))
        if not frame_rate:
            from objectplay.pipeline.media import photographs  # only folders need Pillow

            sizes = photographs.sizes_in(path)
            if task == "objects" or photographs.camera_was_turned(sizes):
                return vars(photographs.describe(path, sizes))
        return vars(inspect_folder(path, frame_rate or Fraction(DEFAULT_RATE)))


def _from_masks(
    videos: VideoFolder, infos: dict[str, VideoInfo], key: list[str], pool: Pool, problems: list[str]
) -> list[Annotation]:
    from objectplay.pipeline.sources import masks  # video files do without Pillow

    places = {}
    for name in infos:
        try:
            places[name] = masks.masks_of(videos, name)
        except UserError as error:
            problems.append(str(error))
    signatures = {name: [infos[name].fingerprint, video_signature(place)] for name, place in places.items()}
    calls = {name: (videos.root / name, infos[name], place) for name, place in places.items()}
    found = unless_unchanged(["masks", *key], masks.read_boxes, calls, signatures, pool, "scan", problems)
    masks.say_what_was_assumed({name: found[name]["note"] for name in sorted(found)})
    return [one for name in found for one in masks.annotations(videos, name, found[name]["boxes"])]
