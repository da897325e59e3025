"""boxes.html: each track as a strip of frames, in one file that needs no server."""

import base64
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from objectplay.core.cache import Cache
from objectplay.core.files import digest
from objectplay.core.locations import Location
from objectplay.core.parallel import Pool
from objectplay.pipeline.track import LEFT_OUT, Track
from objectplay.pipeline.tracking.completion import complete, given_boxes, hidden_frames, is_dropped
from objectplay.pipeline.tracking.doubts import Doubt, doubts
from objectplay.pipeline.tracking.follow import Followed
from objectplay.pipeline.tracking.pictures import use_whole_frames
from objectplay.pipeline.video import VideoInfo

TEMPLATE = Path(__file__).with_name("page.html")
SCRIPTS = [Path(__file__).with_name(name) for name in ("fixes.js", "edits.js", "page.js")]
# Up to so many tracks: the most pictures of each, and their longer side. They bound the file's size.
LEVELS = {60: (96, 480), 250: (36, 384), 1000: (12, 320), 2000: (6, 320)}
MAX_WITH_PICTURES = max(LEVELS)  # the most doubtful; the fixes of the others are still saved
OF_THE_USER = ("annotated", *LEFT_OUT)  # the sources of the boxes that fixes.csv holds


@dataclass
class _Entry:
    given: Track
    followed: Followed
    completed: Track
    doubts: list[Doubt]
    rank: float


def write_page(
    root: Location,
    videos: Mapping[str, VideoInfo],
    tracks: Sequence[tuple[Track, Followed]],
    out: Path,
    *,
    cache: Cache,
    pool: Pool,
    unused_fixes: Sequence[Track],
) -> None:
    """Each strip's pictures stay in `cache`, so that a fix decodes only its own video.

    `unused_fixes` are of videos that this build lacks. The page does not show them, but saves them again.
    """
    entries = []
    for given, followed in tracks:
        completed = complete(given, followed, video := videos[given.video])
        found = doubts(completed, video, followed)
        rank = 1 if is_dropped(given, video) else -sum(doubt.weight for doubt in found)
        entries.append(_Entry(given, followed, completed, found, rank))
    entries.sort(key=lambda entry: entry.rank)
    count, side = next(
        (level for most, level in LEVELS.items() if len(entries) <= most), LEVELS[MAX_WITH_PICTURES]
    )
    shown = [_frames_to_show(entry, count) for entry in entries[:MAX_WITH_PICTURES]]
    calls, keys = {}, []
    for name, frames in zip((entry.given.video for entry in entries), shown, strict=False):
        keys.append(key := digest(videos[name].cache_key, frames, side))
        calls[key] = (root / name, videos[name], frames, side)
    files = cache.find(calls)
    files |= cache.make(draw_strip, {key: calls[key] for key in calls if key not in files}, pool, "page")
    cache.keep_only(files.values())

    shown += [[]] * (len(entries) - len(shown))
    objects_in = Counter(entry.given.video for entry in entries)
    data = {
        "tracks": [
            _describe(entry, videos[entry.given.video], frames, is_alone=objects_in[entry.given.video] == 1)
            for entry, frames in zip(entries, shown, strict=True)
        ],
        "unusedFixes": [_as_given(track, []) for track in _merged(unused_fixes)],
    }
    with out.open("w", encoding="utf-8") as page:
        page.write(TEMPLATE.read_text("utf-8"))
        # Escaped, so that no name can end the element.
        as_json = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        page.write(f'<script type="application/json" id="tracks">{as_json}</script>\n')
        for place, key in enumerate(keys):
            page.write(f'<script type="text/plain" id="strip-{place}">{files[key].read_text()}</script>\n')
        page.writelines(f"<script>\n{script.read_text('utf-8')}</script>\n" for script in SCRIPTS)


def _frames_to_show(entry: _Entry, count: int) -> list[int]:
    """Evenly spaced, and up to a third of them where there is doubt or a box of the user's.

    The candidates' frames come on top of that.
    """
    track, candidates = entry.completed, {frame for frame, _ in entry.followed.candidates}
    drawn = [frame for frame, (box, source) in entry.given.rows().items() if box and source in OF_THE_USER]
    marked = sorted({*drawn, *(frame for doubt in entry.doubts for frame in doubt.frames)})
    notable = _spread(marked, count // 3)
    others = _spread(sorted(set(track.frames) - set(notable)), count - len(notable))
    return sorted({*notable, *others, *candidates})


def _spread(frames: list[int], count: int) -> list[int]:
    places = np.linspace(0, len(frames) - 1, min(count, len(frames))).round().astype(int)
    return [frames[place] for place in places]


def draw_strip(out: Path, path: Location, video: VideoInfo, frames: list[int], side: int) -> None:
    """The job for one track: write its frames as WebP in base64, parted by spaces."""
    shapes = video.sizes(frames) * [video.pixel_aspect, 1]
    sizes = np.ceil(shapes * (side / shapes.max(axis=1, keepdims=True)).clip(max=1)).astype(int).tolist()

    def encode(wholes: Iterator[np.ndarray]) -> str:
        small = map(partial(cv2.resize, interpolation=cv2.INTER_AREA), wholes, sizes)
        files = (cv2.imencode(".webp", picture, [cv2.IMWRITE_WEBP_QUALITY, 60])[1] for picture in small)
        return b" ".join(base64.b64encode(file.tobytes()) for file in files).decode()

    out.write_text(use_whole_frames(path, video, frames, side, encode))


def _merged(tracks: Sequence[Track]) -> list[Track]:
    """One for each object in each video, in which the later file wins."""
    merged: dict[tuple[str, str], Track] = {}
    for track in tracks:
        key = track.video, track.object
        merged[key] = track.with_rows(merged.get(key, track).rows() | track.rows())
    return list(merged.values())


def _as_given(track: Track, tracked_frames: list[int]) -> dict[str, Any]:
    """All that the box files say of a track, so that fixes.csv loses none of it. fixes.js explains marks."""
    rows = track.rows()
    return {
        "labels": {
            "video": track.video,
            "class": track.class_name,
            "object": track.object,
            "split": track.split,
            "motion": track.motion,
        },
        "frames": sorted({*rows, *tracked_frames}),
        "marks": {
            "boxes": {
                frame: box for frame, (box, source) in rows.items() if not box or source in OF_THE_USER
            },
            "hidden": dict.fromkeys(sorted(hidden_frames(track, tracked_frames)), True),
            "dropped": "dropped" in track.sources,
        },
        # Such as those of a table that `track` wrote. The tracker starts from them too.
        "otherBoxes": [frame for frame, (box, source) in rows.items() if box and source not in OF_THE_USER],
    }


def _describe(entry: _Entry, video: VideoInfo, shown: list[int], *, is_alone: bool) -> dict[str, Any]:
    given, followed = entry.given, entry.followed
    described = _as_given(given, followed.frames)
    boxes = dict(zip(followed.frames, followed.boxes, strict=True)) | given_boxes(given)
    is_tracked = not is_dropped(given, video)
    return described | {
        # Edits are stored under it. Another `layout` renames the object, so it has no needless name.
        "id": digest(given.video, "" if is_alone else given.object, video.fingerprint)[:16],
        "size": [video.width, video.height],
        "sizes": {frame: video.photographs[frame] for frame in shown if video.photographs},  # in its place
        "pixelAspect": video.pixel_aspect,
        "seconds": video.seconds()[described["frames"]].round(2).tolist() if shown else [],
        "isTracked": is_tracked,
        "notSeen": [frame for frame, box in boxes.items() if shown and is_tracked and not box],
        "doubts": [doubt.reason for doubt in entry.doubts],
        "shown": [[frame, boxes.get(frame)] for frame in shown],
        "candidates": followed.candidates if shown else [],
    }
